//! Moves Rust values between memory and IR values.
//!
//! A value is loaded and stored one scalar at a time, and a later pass vectorises the accesses. A
//! large array is copied by a loop instead, and passes along a jump by its address.

use super::{Data, Kind, Operand, Ty};
use crate::ir::{base::*, *};

/// The fields or elements of `value`.
pub(super) fn split(emit: &mut Emitter, value: &Operand) -> Vec<Operand> {
    let part = |(position, (offset, ty)): (usize, (u64, Ty))| match &value.data {
        Data::Parts(parts) => Operand { ty, data: parts[position].clone() },
        Data::Memory(ptr) => {
            let ptr = emit.offset_by(*ptr, offset);
            load(emit, ptr, &ty)
        }
        Data::Repeated(element) => Operand::clone(element),
        Data::Undefined => Operand { ty, data: Data::Undefined },
        Data::Leaf(_) | Data::Lazy(_) => {
            unreachable!("a type that is held as one value has no parts")
        }
    };
    value.ty.parts().into_iter().enumerate().map(part).collect()
}

/// A reference forgets its address space when it is stored or merged with another.
fn as_stored(emit: &mut Emitter, ty: &Ty, value: Value) -> Value {
    match ty.kind() {
        Kind::Reference { .. } | Kind::RawPointer(_) | Kind::Array(..) => {
            emit.pointer_cast(value, AddressSpace::Generic, None)
        }
        _ => value,
    }
}

/// Runs `visit` in a loop, with the offset of each element of the array type `ty`.
fn for_each_element(emit: &mut Emitter, ty: &Ty, visit: impl FnOnce(&mut Emitter, &Ty, Value)) {
    let Kind::Array(element, len) = ty.kind() else { unreachable!("only an array is large") };
    emit.counted_loop(*len, |emit, index| {
        let offset = emit.binary_with(Binary::Mul, index, element.extent().size);
        visit(emit, element, offset);
    });
}

fn copy_array(emit: &mut Emitter, target: Value, source: Value, ty: &Ty) {
    for_each_element(emit, ty, |emit, element, offset| {
        let target = emit.offset(target, offset);
        let source = emit.offset(source, offset);
        if element.is_large() {
            return copy_array(emit, target, source, element);
        }
        let value = load(emit, source, element);
        store(emit, target, &value);
    });
}

/// The value of type `ty` that is at `ptr` now.
pub(super) fn load(emit: &mut Emitter, ptr: Value, ty: &Ty) -> Operand {
    let data = if let Some(ir_type) = ty.ir_type(emit.ctx) {
        Data::Leaf(emit.load(ptr, ir_type))
    } else if ty.is_large() {
        let copy = emit.allocate(AddressSpace::Local, ty.extent());
        copy_array(emit, copy, ptr, ty);
        Data::Memory(copy)
    } else {
        let part = |(offset, ty)| {
            let ptr = emit.offset_by(ptr, offset);
            load(emit, ptr, &ty).data
        };
        Data::Parts(ty.parts().into_iter().map(part).collect())
    };
    Operand { ty: ty.clone(), data }
}

/// Writes `value` at `ptr`. The fields of inactive variants are left as they are.
pub(super) fn store(emit: &mut Emitter, ptr: Value, value: &Operand) {
    match &value.data {
        Data::Undefined => {}
        Data::Leaf(leaf) => {
            let leaf = as_stored(emit, &value.ty, *leaf);
            emit.store(ptr, leaf);
        }
        Data::Lazy(lazy) => {
            let address = lazy.address(emit);
            store(emit, ptr, &Operand::leaf(&value.ty, address));
        }
        Data::Repeated(element) => for_each_element(emit, &value.ty, |emit, _, offset| {
            let ptr = emit.offset(ptr, offset);
            store(emit, ptr, element);
        }),
        Data::Memory(source) if value.ty.is_large() => copy_array(emit, ptr, *source, &value.ty),
        Data::Memory(_) | Data::Parts(_) => {
            for ((offset, _), part) in value.ty.parts().into_iter().zip(split(emit, value)) {
                let ptr = emit.offset_by(ptr, offset);
                store(emit, ptr, &part);
            }
        }
    }
}

/// The address of a new local variable that holds `value`.
pub(super) fn spill(emit: &mut Emitter, value: &Operand) -> Value {
    let ptr = emit.allocate(AddressSpace::Local, value.ty.extent());
    store(emit, ptr, value);
    ptr
}

/// Appends the IR values that carry `value` along a jump. A large array goes by address.
pub(super) fn flatten(emit: &mut Emitter, value: &Operand, leaves: &mut Vec<Value>) {
    let leaf = match (&value.data, value.ty.ir_type(emit.ctx)) {
        (Data::Leaf(leaf), _) => *leaf,
        (Data::Lazy(lazy), _) => lazy.address(emit),
        (_, Some(ir_type)) => emit.undefined(ir_type),
        (Data::Memory(ptr), _) if value.ty.is_large() => *ptr,
        _ if value.ty.is_large() => spill(emit, value),
        _ => return split(emit, value).iter().for_each(|part| flatten(emit, part, leaves)),
    };
    leaves.push(as_stored(emit, &value.ty, leaf));
}

/// The value of type `ty` that the next of `leaves` carry, in the order of [`flatten`].
pub(super) fn unflatten(ctx: &Context, ty: &Ty, leaves: &mut dyn Iterator<Item = Value>) -> Data {
    let mut next = || leaves.next().expect("a value has as many leaves as its type");
    if ty.is_large() {
        Data::Memory(next())
    } else if ty.ir_type(ctx).is_some() {
        Data::Leaf(next())
    } else {
        Data::Parts(ty.parts().iter().map(|(_, part)| unflatten(ctx, part, leaves)).collect())
    }
}
