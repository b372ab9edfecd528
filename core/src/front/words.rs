//! Values that cross between the host and a kernel as *words*: one `u64` for each scalar.
//!
//! A constant comes from the host through `DeviceType::to_words`, while the kernel is built. A
//! message's values go the other way at run time, to `DeviceType::from_words`. Both follow
//! references, and have words for every variant of an enum, so that their number is fixed.

use super::{Data, KernelBuilder, Kind, Operand, Outcome, Sink, Ty, memory::split, values::Term};
use crate::{
    ir::{base::*, *},
    messages::{Messages, Words},
};

/// The number of words that stand in for a `ty` in an inactive variant: its `DeviceType::WORDS`.
fn word_count(ty: &Ty) -> u64 {
    match ty.kind() {
        Kind::Primitive(_) | Kind::Slice(_) => 1,
        Kind::Reference { target, .. } => word_count(target),
        Kind::Array(element, len) => len * word_count(element),
        _ => ty.fields().iter().map(|field| word_count(&field.ty)).sum(),
    }
}

/// Gathers the words of a constant.
struct Collector<'a> {
    words: Vec<u64>,
    messages: &'a mut Messages,
    /// Whether every part had words, which an atomic does not.
    is_whole: bool,
}

impl Sink for Collector<'_> {
    fn word(&mut self, bits: u64) {
        self.words.push(bits);
    }

    fn text(&mut self, text: &str) {
        self.words.push(self.messages.intern(text));
    }

    fn device_only(&mut self) {
        self.is_whole = false;
    }
}

type WordStream = std::vec::IntoIter<u64>;

fn next_word(words: &mut WordStream) -> u64 {
    words.next().expect("a constant has as many words as its type")
}

/// Lays out a constant that has no reference in it.
fn pack(ty: &Ty, words: &mut WordStream, bytes: &mut [u8]) {
    if let Some(primitive) = ty.as_primitive() {
        let size = primitive.scalar.bytes() as usize;
        return bytes[..size].copy_from_slice(&next_word(words).to_le_bytes()[..size]);
    }
    for (offset, part) in ty.parts() {
        pack(&part, words, &mut bytes[offset as usize..]);
    }
}

impl KernelBuilder<'_> {
    /// The constant of type `ty` that `write` gives.
    pub(super) fn constant(
        &mut self,
        ty: &Ty,
        write: impl FnOnce(&mut dyn Sink),
    ) -> Outcome<Operand> {
        let mut collector =
            Collector { words: Vec::new(), messages: &mut self.messages, is_whole: true };
        write(&mut collector);
        if !collector.is_whole {
            return Err("a kernel cannot reach the host's atomics; take a `&[Atomic<T>]`".into());
        }
        let mut words = collector.words.into_iter();
        self.constant_from(ty, &mut words)
    }

    fn constant_from(&mut self, ty: &Ty, words: &mut WordStream) -> Outcome<Operand> {
        ty.check_size()?;
        let Extent { size, align } = ty.extent();
        let data = match ty.kind() {
            Kind::Primitive(primitive) => {
                Data::Leaf(self.emit.constant(primitive.scalar, next_word(words)))
            }
            Kind::Reference { target, .. } => {
                let sized = match target.kind() {
                    Kind::Slice(element) => Ty::array(element.clone(), next_word(words)),
                    _ => target.clone(),
                };
                let value = self.constant_from(&sized, words)?;
                let reference = self.borrow(&Term::Value(value), false)?;
                return self.coerce(reference, ty);
            }
            // An array of plain data goes in a table, which all threads share.
            Kind::Array(..)
                if size > 0
                    && align <= TableOp::ALIGN
                    && !ty.contains(&|kind| matches!(kind, Kind::Reference { .. })) =>
            {
                let mut bytes = vec![0; size as usize];
                pack(ty, words, &mut bytes);
                Data::Memory(self.emit.insert_at_entry(|ctx| TableOp::new(ctx, bytes)))
            }
            Kind::Enum(variants) => {
                let tag = next_word(words);
                let mut parts = vec![Data::Leaf(self.emit.constant(Scalar::I32, tag))];
                for (position, field) in ty.fields().iter().enumerate().skip(1) {
                    parts.push(if variants[tag as usize].fields.contains(&position) {
                        self.constant_from(&field.ty, words)?.data
                    } else {
                        words.take(word_count(&field.ty) as usize).for_each(drop);
                        Data::Undefined
                    });
                }
                Data::Parts(parts.into())
            }
            Kind::Array(..) | Kind::Tuple | Kind::Struct => {
                let part = |(_, ty)| Ok(self.constant_from(&ty, words)?.data);
                Data::Parts(ty.parts().into_iter().map(part).collect::<Outcome<_>>()?)
            }
            Kind::Opaque(_)
            | Kind::Shared(_)
            | Kind::Slice(_)
            | Kind::Closure(_)
            | Kind::Unknown => {
                return Err("a constant of this type cannot be used in device code".into());
            }
        };
        Ok(Operand { ty: ty.clone(), data })
    }

    /// Appends the `i64`s from which the host's `DeviceType::from_words` rebuilds `value`.
    pub(super) fn send(&mut self, value: &Operand, words: &mut Vec<Value>) -> Outcome<()> {
        if words.len() as u64 + word_count(&value.ty) > Messages::MAX_VALUES as u64 {
            return Err(format!("a message can show at most {} numbers", Messages::MAX_VALUES));
        }
        match value.ty.kind() {
            Kind::Primitive(primitive) => {
                let scalar = self.scalar(value)?;
                let bits = self.emit.cast(Cast::Bits, scalar, primitive.scalar.as_integer());
                words.push(self.emit.cast(Cast::Unsigned, bits, Scalar::I64));
            }
            Kind::Reference { target, .. } if target.is_slice() => {
                self.send_slice(value, words)?;
            }
            Kind::Reference { .. } => {
                let target = self.follow(&Term::Value(value.clone()))?;
                let target = self.read(&target)?;
                self.send(&target, words)?;
            }
            Kind::Enum(variants) => {
                let parts = split(&mut self.emit, value);
                self.send(&parts[Ty::TAG], words)?;
                let tag = self.scalar(&parts[Ty::TAG])?;
                for (position, variant) in (0..).zip(variants) {
                    let active = self.emit.compare_with(Comparison::Eq, tag, position);
                    for field in &parts[variant.fields.clone()] {
                        self.send_if(active, field, words)?;
                    }
                }
            }
            Kind::Array(..) | Kind::Tuple | Kind::Struct => {
                split(&mut self.emit, value).iter().try_for_each(|part| self.send(part, words))?;
            }
            Kind::Opaque(_)
            | Kind::Shared(_)
            | Kind::Slice(_)
            | Kind::Closure(_)
            | Kind::Unknown => {
                return Err("a message cannot show a value of this type".into());
            }
        }
        Ok(())
    }

    /// Sends the length of `slice`, and a fixed number of elements, of which the last may be zeros.
    fn send_slice(&mut self, slice: &Operand, words: &mut Vec<Value>) -> Outcome<()> {
        let slice = self.follow(&Term::Value(slice.clone()))?;
        let slice = self.locate(&slice, false)?;
        let len = self.length(&slice)?;
        let Kind::Slice(element) = slice.ty.kind() else { unreachable!("it is a slice") };
        // Each side of an `assert_eq!` gets half of the message.
        let room = (Messages::MAX_VALUES - words.len()).min(Messages::MAX_VALUES / 2) as u64 - 1;
        let count = room / word_count(element).max(1);
        let header = self.emit.index(count << Words::SLICE_LENGTH_BITS);
        words.push(self.emit.binary(Binary::Or, len, header));
        for position in 0..count {
            let position = self.emit.index(position);
            let is_inside = self.emit.compare(Comparison::ULt, position, len);
            let element = Term::Place(self.element(&slice, position)?);
            let element = self.borrow(&element, false)?;
            self.send_if(is_inside, &element, words)?;
        }
        Ok(())
    }

    /// Sends `value` or zeros. An inactive variant's references must not be followed.
    fn send_if(&mut self, active: Value, value: &Operand, words: &mut Vec<Value>) -> Outcome<()> {
        let zeros = vec![self.emit.index(0); word_count(&value.ty) as usize];
        let types = vec![Scalar::I64.get(self.emit.ctx); zeros.len()];
        let inside = self.emit.new_block(vec![]);
        let outside = self.emit.new_block(vec![]);
        let after = self.emit.new_block(types);
        self.emit.branch(active, inside, outside);
        self.emit.at_end(outside);
        self.emit.jump(after, zeros);
        self.emit.at_end(inside);
        let mut sent = Vec::new();
        self.send(value, &mut sent)?;
        if sent.len() as u64 != word_count(&value.ty) {
            return Err("a message cannot show a slice that is inside an enum or a slice".into());
        }
        self.emit.jump(after, sent);
        self.emit.at_end(after);
        words.extend(arguments(self.emit.ctx, after));
        Ok(())
    }
}
