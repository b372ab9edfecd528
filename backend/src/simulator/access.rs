//! One thread's part in the instructions on memory.

use std::collections::VecDeque;

use warpweft_core::ir::{AddressSpace, Atomic, WIDEST_ACCESS};

use super::memory::{self, Memory, UNWRITTEN};
use crate::ptx::{Access, Type};

pub fn from_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Memory<'_> {
    /// All that `access` touches from the address `base`.
    #[inline]
    pub fn span(&mut self, access: Access, base: u64, thread: usize) -> Result<&mut [u8], String> {
        let size = usize::from(access.count) * access.ty.bits() as usize / 8;
        let address = base.wrapping_add_signed(access.displacement.into());
        self.bytes(access.space, address, (size, size as u64), thread)
    }

    /// Gives the old value.
    pub fn atomic(
        &mut self,
        kind: Atomic,
        access: Access,
        [base, operand, replacement]: [u64; 3],
        thread: usize,
    ) -> Result<u64, String> {
        let is_global = !memory::is_shared(access.space, base);
        let bytes = self.span(access, base, thread)?;
        let (old, spare_bits) = (from_bytes(bytes), 64 - access.ty.bits());
        let signed = |bits: &u64| (bits << spare_bits) as i64;
        let flush = |x: f32| if is_global && x.is_subnormal() { x * 0.0 } else { x };
        let new = match kind {
            Atomic::Load => old,
            Atomic::Swap => operand,
            Atomic::CompareSwap => {
                if old == operand {
                    replacement
                } else {
                    old
                }
            }
            Atomic::Add => old.wrapping_add(operand),
            Atomic::And => old & operand,
            Atomic::Or => old | operand,
            Atomic::Xor => old ^ operand,
            Atomic::UMin => old.min(operand),
            Atomic::UMax => old.max(operand),
            Atomic::SMin => std::cmp::min_by_key(old, operand, signed),
            Atomic::SMax => std::cmp::max_by_key(old, operand, signed),
            Atomic::FAdd if access.ty == Type::F32 => {
                let [a, b] = [old, operand].map(|bits| flush(f32::from_bits(bits as u32)));
                flush(a + b).to_bits().into()
            }
            Atomic::FAdd => (f64::from_bits(old) + f64::from_bits(operand)).to_bits(),
        };
        let changed = write(bytes, new);
        self.changes += u64::from(changed);
        Ok(old)
    }
}

/// Fills `bytes` with the low ones of `value`, and says whether that changed them.
#[inline]
pub fn write(bytes: &mut [u8], value: u64) -> bool {
    let new = &value.to_le_bytes()[..bytes.len()];
    let changed = from_bytes(bytes) != from_bytes(new);
    bytes.copy_from_slice(new);
    changed
}

struct Copy {
    target: u64,
    size: usize,
    data: [u8; WIDEST_ACCESS as usize],
}

/// A thread's asynchronous copies. They land as late as they may, so that a missing wait shows.
#[derive(Default)]
pub struct Copies {
    open: Vec<Copy>,
    committed: VecDeque<Vec<Copy>>,
}

impl Copies {
    pub fn start(
        &mut self,
        memory: &mut Memory,
        size: usize,
        [target, source, valid]: [u64; 3],
    ) -> Result<(), String> {
        let (mut data, align) = ([0; WIDEST_ACCESS as usize], size as u64);
        let filled = data[..size].get_mut(..valid as usize);
        let filled = filled.ok_or("an asynchronous copy reads more bytes than it fills")?;
        if valid > 0 {
            filled.copy_from_slice(memory.bytes(
                AddressSpace::Global,
                source,
                (filled.len(), align),
                0,
            )?);
        }
        // Until the wait, the target holds neither its old contents nor its new ones.
        memory.bytes(AddressSpace::Shared, target, (size, align), 0)?.fill(UNWRITTEN);
        self.open.push(Copy { target, size, data });
        Ok(())
    }

    pub fn commit(&mut self) {
        self.committed.push_back(std::mem::take(&mut self.open));
    }

    pub fn wait(&mut self, memory: &mut Memory, pending: usize) -> Result<(), String> {
        let finished = self.committed.len().saturating_sub(pending);
        for Copy { target, size, data } in self.committed.drain(..finished).flatten() {
            memory
                .bytes(AddressSpace::Shared, target, (size, 1), 0)?
                .copy_from_slice(&data[..size]);
        }
        Ok(())
    }
}
