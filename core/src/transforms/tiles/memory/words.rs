//! Runs of neighbouring elements, as the registers that one access moves.

use crate::{
    ir::{base::*, *},
    transforms::tiles::arithmetic::size_of_element,
};

/// The type and the number of the registers that hold a run of `count` elements.
pub fn word_shape(element: Scalar, count: usize) -> (Scalar, usize) {
    match count * size_of_element(element) {
        _ if count == 1 || element.bits() >= 32 => (element, count),
        2 => (Scalar::I16, 1),
        bytes => (Scalar::I32, bytes / size_of::<u32>()),
    }
}

/// The registers that hold the run `elements`.
pub fn to_words(emit: &mut Emitter, elements: &[Value]) -> Vec<Value> {
    let (word, count) = word_shape(Scalar::expect(emit.ctx, elements[0]), elements.len());
    let pack = |parts: &[Value]| match parts {
        [only] => *only,
        _ => unpacked_word(emit.ctx, parts, word).unwrap_or_else(|| emit.pack(parts, word)),
    };
    elements.chunks(elements.len() / count).map(pack).collect()
}

/// The elements in these registers.
pub fn from_words(emit: &mut Emitter, words: &[Value], element: Scalar) -> Vec<Value> {
    let unpack = |&word: &Value| {
        let is_element = Scalar::of(emit.ctx, word) == Some(element);
        if is_element { vec![word] } else { emit.unpack(word, element) }
    };
    words.iter().flat_map(unpack).collect()
}

/// The `word` that `parts` were all unpacked from, in this order. Reusing it keeps an operand
/// packed from one iteration to the next.
fn unpacked_word(ctx: &Context, parts: &[Value], word: Scalar) -> Option<Value> {
    let behind = |value, kind| {
        defined_by::<CastOp>(ctx, value)
            .filter(|cast| cast.kind(ctx) == kind)
            .map(|cast| cast.value(ctx))
    };
    let source_of = |position: usize| {
        let part = parts[position];
        let shifted = behind(behind(part, Cast::Bits).unwrap_or(part), Cast::Unsigned)?;
        let (source, shift) =
            BinaryOp::with_constant(ctx, shifted, Binary::UShr).unwrap_or((shifted, 0));
        (shift == position as u64 * u64::from(Scalar::expect(ctx, part).bits())).then_some(source)
    };
    let source = source_of(0).filter(|&source| Scalar::of(ctx, source) == Some(word))?;
    (1..parts.len()).all(|position| source_of(position) == Some(source)).then_some(source)
}

/// Loads the registers of a run of `count` elements, which is aligned to its size.
pub fn load_words(emit: &mut Emitter, ptr: Value, element: Scalar, count: usize) -> Vec<Value> {
    let (word, count) = word_shape(element, count);
    if count == 1 {
        return vec![emit.load(ptr, word.get(emit.ctx))];
    }
    let cache = emit.cache;
    emit.values(|ctx| LoadVectorOp::new(ctx, ptr, word, count).with_cache(ctx, cache))
}

/// Stores the registers of a run, which is aligned to its size.
pub fn store_words(emit: &mut Emitter, ptr: Value, words: &[Value]) {
    match words {
        [only] => emit.store(ptr, *only),
        _ => _ = emit.insert(|ctx| StoreVectorOp::new(ctx, ptr, words)),
    }
}
