//! The methods of raw pointers and of `NonNull`.

use std::{cmp::Ordering, ops::Range, ptr::NonNull};

use warpweft_macros::library;

use crate::{
    front::{DeviceType, Operand, Sink, Ty},
    ir::{base::Value, *},
    library::primitives::{convert, duplicate},
    messages::Words,
};

macro_rules! device_types {
    ($($ty:ty;)*) => {$(
        // SAFETY: It is one word, which is its address. Only a null pointer goes to a device.
        unsafe impl<T: DeviceType + ?Sized> DeviceType for $ty {
            // A type that points to itself cannot be described. This makes that a cycle for rustc.
            const WORDS: usize = [1, T::WORDS][0];

            fn device_type() -> Ty {
                Ty::raw_pointer(T::device_type())
            }

            fn to_words(&self, sink: &mut dyn Sink) {
                let is_thin = size_of::<Self>() == size_of::<usize>();
                if self.is_null() && is_thin { sink.word(0) } else { sink.device_only() }
            }

            fn from_words(words: &mut Words) -> Box<Self> {
                // SAFETY: No `dyn` is a device type, so the pointer has at most a length beside its
                // address, and both may be zero.
                let null: Self = unsafe { std::mem::zeroed() };
                Box::new(null.with_addr(words.word() as usize))
            }
        }
    )*};
}

device_types!(*const T; *mut T;);

// SAFETY: It is described and read as the pointer in it, and never goes to a device.
unsafe impl<T: DeviceType + ?Sized> DeviceType for NonNull<T> {
    const WORDS: usize = <*mut T>::WORDS;

    fn device_type() -> Ty {
        <*mut T>::device_type()
    }

    fn to_words(&self, sink: &mut dyn Sink) {
        sink.device_only();
    }

    fn from_words(words: &mut Words) -> Box<Self> {
        let pointer = <*mut T>::from_words(words).map_addr(|address| address.max(1));
        Box::new(NonNull::new(pointer).expect("its address is not zero"))
    }
}

/// `*pointer`.
#[library]
pub fn target<'a, T: ?Sized>(pointer: *const T) -> &'a mut T {
    intrinsic!(|k, arguments, _| Ok(k.dereference(&arguments[0])?.reference(true)))
}

/// The address and the length, which is zero for a thin pointer. They compare as on the host.
#[library]
fn identity<T: ?Sized>(pointer: *const T) -> (usize, usize) {
    intrinsic!(|k, arguments, ty| {
        let place = k.place_of(&arguments[0])?;
        let len = place.len.unwrap_or(k.emit.index(0));
        Ok(Operand::of_leaves(ty, [k.emit.pointer_to_integer(place.ptr), len]))
    })
}

/// The distance between two elements, which for some types is not the host's.
#[library]
fn stride<T>() -> usize {
    intrinsic!(|k, _, ty| {
        k.let_pointers_roam(&<*const T>::device_type())?;
        Ok(Operand::leaf(ty, k.emit.index(T::device_type().extent().size)))
    })
}

/// `pointer`, moved by a number of `bytes` that wraps.
#[library]
fn moved<T>(pointer: *const T, bytes: usize) -> *mut T {
    intrinsic!(|k, arguments, ty| {
        let ptr = k.scalar(&arguments[0])?;
        let bytes = k.scalar(&arguments[1])?;
        Ok(Operand::leaf(ty, k.emit.offset(ptr, bytes)))
    })
}

/// The slice of `len` elements from `first` on.
#[library]
pub fn raw_slice<T>(first: *const T, len: usize) -> *mut [T] {
    intrinsic!(|k, arguments, ty| {
        k.let_pointers_roam(&arguments[0].ty)?;
        Ok(Operand::of_leaves(ty, [k.scalar(&arguments[0])?, k.scalar(&arguments[1])?]))
    })
}

/// Copies `count` elements, from the last down if `is_backwards`.
#[library]
fn copy_elements<T>(source: *const T, first: *mut T, count: usize, is_backwards: bool) {
    for step in 0..count {
        let i = if is_backwards { count - 1 - step } else { step };
        *target(first.wrapping_add(i)) = duplicate(target(source.wrapping_add(i)));
    }
}

#[library]
fn load_unaligned<T>(source: &T) -> T {
    intrinsic!(|k, arguments, ty| {
        let ptr = k.scalar(&arguments[0])?;
        k.load_by(ptr, ty, |emit, ptr, integer| {
            let byte = |offset| {
                let ptr = emit.offset_by(ptr, offset);
                emit.load(ptr, Scalar::I8.get(emit.ctx))
            };
            let bytes = Vec::from_iter((0..integer.bytes()).map(byte));
            emit.pack(&bytes, integer)
        })
    })
}

#[library]
fn store_unaligned<T>(place: &mut T, value: T) {
    intrinsic!(|k, arguments, _| {
        let ptr = k.scalar(&arguments[0])?;
        k.store_by(ptr, &arguments[1], |emit, ptr, bits| {
            for (offset, byte) in (0..).zip(emit.unpack(bits, Scalar::I8)) {
                let ptr = emit.offset_by(ptr, offset);
                emit.store(ptr, byte);
            }
        })?;
        Ok(Operand::unit())
    })
}

/// What a volatile access is. PTX's memory model, too, treats one as a relaxed atomic.
const VOLATILE: Consistency = Consistency { order: MemoryOrder::Relaxed, scope: SyncScope::Grid };

/// Whether `ptr` is to a variable. Nothing can watch one, and it cannot be atomic.
fn is_local(emit: &mut Emitter, ptr: Value) -> Value {
    emit.value(|ctx| IsLocalOp::new(ctx, ptr))
}

#[library]
fn load_volatile<T>(source: &T) -> T {
    intrinsic!(|k, arguments, ty| {
        let ptr = k.scalar(&arguments[0])?;
        if AddressSpace::of(k.emit.ctx, ptr) == Some(AddressSpace::Local) {
            return k.dereference(&arguments[0]).and_then(|place| k.load(&place));
        }
        k.load_by(ptr, ty, |emit, ptr, integer| {
            let ty = integer.get(emit.ctx);
            let is_local = is_local(emit, ptr);
            emit.if_else(is_local, vec![ty], |emit, is_local| match is_local {
                true => vec![emit.load(ptr, ty)],
                false => {
                    emit.values(|ctx| AtomicOp::new(ctx, Atomic::Load, VOLATILE, integer, ptr, &[]))
                }
            })[0]
        })
    })
}

#[library]
fn store_volatile<T>(place: &mut T, value: T) {
    intrinsic!(|k, arguments, _| {
        let ptr = k.scalar(&arguments[0])?;
        k.store_by(ptr, &arguments[1], |emit, ptr, bits| {
            let is_local = is_local(emit, ptr);
            emit.if_else(is_local, vec![], |emit, is_local| {
                match is_local {
                    true => emit.store(ptr, bits),
                    false => _ = emit.insert(|ctx| AtomicStoreOp::new(ctx, VOLATILE, ptr, bits)),
                }
                vec![]
            });
        })?;
        Ok(Operand::unit())
    })
}

/// The methods that `*const T` and `*mut T` both have. The braces hold the others.
macro_rules! pointers {
    ($($name:ident, $sized_name:ident, $slice_name:ident: *$kind:tt
       { $($any:tt)* } { $($sized:tt)* })*) => {$(
        #[library(methods)]
        impl<T: ?Sized> $name for *$kind T {
            fn is_null(self) -> bool {
                identity(self).0 == 0
            }

            fn cast<U>(self) -> *$kind U {
                convert(self)
            }

            fn addr(self) -> usize {
                convert(self)
            }

            fn as_ref<'a>(self) -> Option<&'a T> {
                if self.is_null() { None } else { Some(&*target(self)) }
            }

            $($any)*
        }

        #[library(methods)]
        impl<T> $sized_name for *$kind T {
            fn wrapping_add(self, count: usize) -> *$kind T {
                moved(self, count * stride::<T>())
            }

            fn wrapping_sub(self, count: usize) -> *$kind T {
                self.wrapping_add(0 - count)
            }

            fn wrapping_offset(self, count: isize) -> *$kind T {
                self.wrapping_add(count as usize)
            }

            fn add(self, count: usize) -> *$kind T {
                self.wrapping_add(count)
            }

            fn sub(self, count: usize) -> *$kind T {
                self.wrapping_sub(count)
            }

            fn offset(self, count: isize) -> *$kind T {
                self.wrapping_offset(count)
            }

            fn byte_add(self, bytes: usize) -> *$kind T {
                self.cast::<u8>().wrapping_add(bytes).cast()
            }

            fn byte_sub(self, bytes: usize) -> *$kind T {
                self.byte_add(0 - bytes)
            }

            fn byte_offset(self, bytes: isize) -> *$kind T {
                self.byte_add(bytes as usize)
            }

            fn offset_from(self, origin: *const T) -> isize {
                (identity(self).0 - identity(origin).0) as isize / stride::<T>() as isize
            }

            fn offset_from_unsigned(self, origin: *const T) -> usize {
                (identity(self).0 - identity(origin).0) / stride::<T>()
            }

            fn is_aligned(self) -> bool {
                self.addr() % const { align_of::<T>() } == 0
            }

            fn align_offset(self, align: usize) -> usize {
                assert!(align.is_power_of_two(), "align_offset: align is not a power-of-two");
                let size = const { size_of::<T>() };
                let gap = (0 - self.addr()) % align;
                if size > 0 && gap % size == 0 {
                    return gap / size;
                }
                (0..align).find(|count| count * size % align == gap).unwrap_or(usize::MAX)
            }

            fn read(self) -> T {
                duplicate(target(self))
            }

            fn read_unaligned(self) -> T {
                load_unaligned(target(self))
            }

            fn read_volatile(self) -> T {
                load_volatile(target(self))
            }

            fn copy_to(self, first: *mut T, count: usize) {
                copy_elements(self, first, count, identity(first).0 > identity(self).0);
            }

            fn copy_to_nonoverlapping(self, first: *mut T, count: usize) {
                copy_elements(self, first, count, false);
            }

            $($sized)*
        }

        #[library(methods)]
        impl<T> $slice_name for *$kind [T] {
            fn len(self) -> usize {
                identity(self).1
            }

            fn is_empty(self) -> bool {
                self.len() == 0
            }
        }
    )*};
}

pointers! {
    ConstPointerMethods, SizedConstPointerMethods, ConstSlicePointerMethods: *const {
        fn cast_mut(self) -> *mut T {
            convert(self)
        }
    } {}

    MutPointerMethods, SizedMutPointerMethods, MutSlicePointerMethods: *mut {
        fn cast_const(self) -> *const T {
            self
        }

        fn as_mut<'a>(self) -> Option<&'a mut T> {
            if self.is_null() { None } else { Some(target(self)) }
        }
    } {
        fn write(self, value: T) {
            *target(self) = value;
        }

        fn write_unaligned(self, value: T) {
            store_unaligned(target(self), value);
        }

        fn write_volatile(self, value: T) {
            store_volatile(target(self), value);
        }

        fn write_bytes(self, byte: u8, count: usize) {
            target(raw_slice(self.cast::<u8>(), count * stride::<T>())).fill(byte);
        }

        fn copy_from(self, source: *const T, count: usize) {
            source.copy_to(self, count);
        }

        fn copy_from_nonoverlapping(self, source: *const T, count: usize) {
            source.copy_to_nonoverlapping(self, count);
        }

        fn replace(self, value: T) -> T {
            core::mem::replace(target(self), value)
        }

        fn swap(self, other: *mut T) {
            // If the two overlap, `other` gets the whole of this one's value.
            let own = self.replace(other.read());
            other.write(own);
        }
    }
}

#[library(methods)]
impl<T> SlicePointerMethods for [T] {
    fn as_ptr(&self) -> *const T {
        convert(self)
    }

    fn as_mut_ptr(&mut self) -> *mut T {
        convert(self)
    }

    fn as_ptr_range(&self) -> Range<*const T> {
        self.as_ptr()..self.as_ptr().wrapping_add(self.len())
    }

    fn as_mut_ptr_range(&mut self) -> Range<*mut T> {
        self.as_mut_ptr()..self.as_mut_ptr().wrapping_add(self.len())
    }

    fn align_to<U>(&self) -> (&[T], &[U], &[T]) {
        let (before, middle, after) = aligned_parts(self);
        (before, middle, after)
    }

    fn align_to_mut<U>(&mut self) -> (&mut [T], &mut [U], &mut [T]) {
        aligned_parts(self)
    }
}

/// The longest run of aligned `U`s in `slice` that is made of whole `T`s, and what is around it.
#[library]
fn aligned_parts<'a, T, U>(slice: &[T]) -> (&'a mut [T], &'a mut [U], &'a mut [T]) {
    let [own_size, new_size] = const { [size_of::<T>(), size_of::<U>()] };
    let first = slice.as_ptr();
    let mut start = slice.len();
    let mut end = start;
    let mut count = 0;
    if own_size > 0 && new_size > 0 {
        start = first.align_offset(const { align_of::<U>() }).min(slice.len());
        let period = const { least_common_multiple(size_of::<T>(), size_of::<U>()) };
        let bytes = (slice.len() - start) * own_size / period * period;
        end = start + bytes / own_size;
        count = bytes / new_size;
    }
    (
        target(raw_slice(first, start)),
        target(raw_slice(first.wrapping_add(start).cast(), count)),
        target(raw_slice(first.wrapping_add(end), slice.len() - end)),
    )
}

const fn least_common_multiple(a: usize, b: usize) -> usize {
    let mut multiple = a;
    while b > 0 && !multiple.is_multiple_of(b) {
        multiple += a;
    }
    multiple
}

#[library(methods)]
impl<T: ?Sized> NonNullMethods for NonNull<T> {
    fn new(pointer: *mut T) -> Option<NonNull<T>> {
        if pointer.is_null() { None } else { Some(convert(pointer)) }
    }

    fn new_unchecked(pointer: *mut T) -> NonNull<T> {
        convert(pointer)
    }

    fn as_ptr(self) -> *mut T {
        convert(self)
    }

    fn as_ref<'a>(&self) -> &'a T {
        target(self.as_ptr())
    }

    fn as_mut<'a>(&mut self) -> &'a mut T {
        target(self.as_ptr())
    }

    fn cast<U>(self) -> NonNull<U> {
        convert(self)
    }
}

#[library(methods)]
impl<T> SizedNonNullMethods for NonNull<T> {
    fn add(self, count: usize) -> NonNull<T> {
        convert(self.as_ptr().wrapping_add(count))
    }

    fn read(self) -> T {
        self.as_ptr().read()
    }

    fn write(self, value: T) {
        self.as_ptr().write(value);
    }
}

macro_rules! from_references {
    ($($ty:ty;)*) => {$(
        #[library(twins)]
        impl<T: ?Sized> From<$ty> for NonNull<T> {
            fn from(reference: $ty) -> Self {
                convert(reference)
            }
        }
    )*};
}

from_references!(&T; &mut T;);

macro_rules! ordered {
    ($($ty:ty;)*) => {$(
        #[library(twins)]
        impl<T: ?Sized> Clone for $ty {
            fn clone(&self) -> Self {
                *self
            }
        }

        #[library(twins)]
        impl<T: ?Sized> PartialEq for $ty {
            fn eq(&self, other: &Self) -> bool {
                let (own, own_len) = identity::<T>(convert(*self));
                let (other, other_len) = identity::<T>(convert(*other));
                (own == other) & (own_len == other_len)
            }
        }

        #[library(twins)]
        impl<T: ?Sized> PartialOrd for $ty {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(Ord::cmp(self, other))
            }
        }

        #[library(twins)]
        impl<T: ?Sized> Ord for $ty {
            fn cmp(&self, other: &Self) -> Ordering {
                Ord::cmp(&identity::<T>(convert(*self)), &identity::<T>(convert(*other)))
            }
        }
    )*};
}

ordered!(*const T; *mut T; NonNull<T>;);
