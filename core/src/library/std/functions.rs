//! Twins of `core`'s free functions, in modules with the same paths.

#![allow(missing_docs, reason = "each is documented by the function that it stands for")]

/// The start of the `type_name` of each twin here.
pub(crate) const PATH: &str = concat!(module_path!(), "::");

pub mod mem {
    use warpweft_macros::library;

    use crate::library::{primitives::duplicate, std::cells::zeros};

    #[library(twins)]
    pub fn swap<T>(a: &mut T, b: &mut T) {
        (*a, *b) = (duplicate(b), duplicate(a));
    }

    #[library(twins)]
    pub fn replace<T>(place: &mut T, value: T) -> T {
        let old = duplicate(place);
        *place = value;
        old
    }

    #[library(twins)]
    pub fn take<T: Default>(place: &mut T) -> T {
        core::mem::replace(place, T::default())
    }

    #[library(twins)]
    pub fn drop<T>(_: T) {}

    #[library(twins)]
    pub fn size_of<T>() -> usize {
        const { core::mem::size_of::<T>() }
    }

    #[library(twins)]
    pub fn align_of<T>() -> usize {
        const { core::mem::align_of::<T>() }
    }

    /// A value or a slice, as so many elements with one layout on the host.
    pub trait Measured {
        const ELEMENT: core::alloc::Layout;
    }

    impl<T> Measured for T {
        const ELEMENT: core::alloc::Layout = core::alloc::Layout::new::<T>();
    }

    impl<T> Measured for [T] {
        const ELEMENT: core::alloc::Layout = T::ELEMENT;
    }

    /// The length of a slice, or 1 for anything else.
    #[library]
    fn count_elements<T: ?Sized>(value: &T) -> usize {
        intrinsic!(|k, arguments, ty| {
            let len = k.dereference(&arguments[0])?.len;
            Ok(crate::front::Operand::leaf(ty, len.unwrap_or_else(|| k.emit.index(1))))
        })
    }

    #[library(twins)]
    pub fn size_of_val<T: Measured + ?Sized>(value: &T) -> usize {
        count_elements(value) * const { T::ELEMENT.size() }
    }

    #[library(twins)]
    pub fn align_of_val<T: Measured + ?Sized>(_: &T) -> usize {
        const { T::ELEMENT.align() }
    }

    #[library(twins)]
    pub fn forget<T>(_: T) {}

    #[library(twins)]
    pub fn zeroed<T>() -> T {
        zeros()
    }

    #[library(twins)]
    pub fn transmute_copy<A, B>(value: &A) -> B {
        intrinsic!(|k, arguments, ty| {
            let sizes = [core::mem::size_of::<A>(), core::mem::size_of::<B>()];
            if sizes[1] > sizes[0] {
                return Err("cannot transmute_copy if Dst is larger than Src".into());
            }
            let value = k.dereference(&arguments[0]).and_then(|place| k.load(&place))?;
            k.transmute(&value, ty, sizes)
        })
    }
}

pub mod intrinsics {
    use warpweft_macros::library;

    #[library(twins)]
    pub fn transmute<A, B>(value: A) -> B {
        intrinsic!(|k, arguments, ty| k.transmute(&arguments[0], ty, [size_of::<A>(); 2]))
    }
}

pub mod hint {
    use warpweft_macros::library;

    // A waiting warp does not hold up the others.
    #[library(twins)]
    pub fn spin_loop() {}

    #[library(twins)]
    pub fn black_box<T>(value: T) -> T {
        value
    }

    #[library(twins)]
    pub fn unreachable_unchecked() -> ! {
        panic!("`unreachable_unchecked` was reached")
    }

    #[library(twins)]
    pub fn assert_unchecked(_: bool) {}
}

pub mod ptr {
    use warpweft_macros::library;

    use crate::library::{primitives::convert, std::pointers::raw_slice};

    /// Each of these is the method after its `=` on its first parameter.
    macro_rules! methods {
        ($($name:ident(*$kind:tt $(, $argument:ident: $ty:ty)*) -> $output:ty = $method:ident;)*) => {$(
            #[library(twins)]
            pub fn $name<T>(pointer: *$kind T $(, $argument: $ty)*) -> $output {
                pointer.$method($($argument),*)
            }
        )*};
    }

    methods! {
        read(*const) -> T = read;
        read_unaligned(*const) -> T = read_unaligned;
        read_volatile(*const) -> T = read_volatile;
        write(*mut, value: T) -> () = write;
        write_unaligned(*mut, value: T) -> () = write_unaligned;
        write_volatile(*mut, value: T) -> () = write_volatile;
        write_bytes(*mut, byte: u8, count: usize) -> () = write_bytes;
        copy(*const, first: *mut T, count: usize) -> () = copy_to;
        copy_nonoverlapping(*const, first: *mut T, count: usize) -> () = copy_to_nonoverlapping;
        swap(*mut, other: *mut T) -> () = swap;
        replace(*mut, value: T) -> T = replace;
    }

    #[library(twins)]
    pub fn swap_nonoverlapping<T>(a: *mut T, b: *mut T, count: usize) {
        for i in 0..count {
            a.wrapping_add(i).swap(b.wrapping_add(i));
        }
    }

    // No device type has a destructor.
    #[library(twins)]
    pub fn drop_in_place<T: ?Sized>(_: *mut T) {}

    #[library(twins)]
    pub fn null<T>() -> *const T {
        convert(0)
    }

    #[library(twins)]
    pub fn null_mut<T>() -> *mut T {
        convert(0)
    }

    #[library(twins)]
    pub fn eq<T: ?Sized>(a: *const T, b: *const T) -> bool {
        a == b
    }

    #[library(twins)]
    pub fn from_ref<T: ?Sized>(reference: &T) -> *const T {
        reference
    }

    #[library(twins)]
    pub fn from_mut<T: ?Sized>(reference: &mut T) -> *mut T {
        reference
    }

    #[library(twins)]
    pub fn slice_from_raw_parts<T>(first: *const T, len: usize) -> *const [T] {
        raw_slice(first, len)
    }

    #[library(twins)]
    pub fn slice_from_raw_parts_mut<T>(first: *mut T, len: usize) -> *mut [T] {
        raw_slice(first, len)
    }
}

pub mod slice {
    use warpweft_macros::library;

    use crate::library::std::pointers::{raw_slice, target};

    #[library(twins)]
    pub fn from_raw_parts<'a, T>(first: *const T, len: usize) -> &'a [T] {
        target(raw_slice(first, len))
    }

    #[library(twins)]
    pub fn from_raw_parts_mut<'a, T>(first: *mut T, len: usize) -> &'a mut [T] {
        target(raw_slice(first, len))
    }

    #[library(twins)]
    pub fn from_ref<T>(value: &T) -> &[T] {
        target(raw_slice(value, 1))
    }

    #[library(twins)]
    pub fn from_mut<T>(value: &mut T) -> &mut [T] {
        target(raw_slice(value, 1))
    }
}

pub mod cmp {
    use warpweft_macros::library;

    #[library(twins)]
    pub fn min<T: Ord>(a: T, b: T) -> T {
        a.min(b)
    }

    #[library(twins)]
    pub fn max<T: Ord>(a: T, b: T) -> T {
        a.max(b)
    }
}

pub mod array {
    use warpweft_macros::library;

    use crate::library::{
        primitives::{element, uninitialized},
        shared_memory::{expect_pieces, pieces},
    };

    #[library(twins)]
    pub fn from_fn<T, const N: usize, F: FnMut(usize) -> T>(mut make: F) -> [T; N] {
        let mut array = uninitialized::<[T; N]>();
        let before = pieces::<T>();
        for i in 0..N {
            *element(&mut array, i) = make(i);
        }
        if N > 1 {
            expect_pieces::<T>(before);
        }
        array
    }
}

pub mod iter {
    use std::iter::{FromFn, Once, Repeat, Successors, Zip};

    use warpweft_macros::library;

    use crate::library::std::adapters::{Held, assemble};

    #[library(twins)]
    pub fn once<T>(item: T) -> Once<T> {
        assemble((Some(item),))
    }

    #[library(twins)]
    pub fn repeat<T: Clone>(item: T) -> Repeat<T> {
        assemble((item,))
    }

    #[library(twins)]
    pub fn from_fn<T, F: FnMut() -> Option<T>>(make: F) -> FromFn<F> {
        assemble((Held(make),))
    }

    #[library(twins)]
    pub fn successors<T, F: FnMut(&T) -> Option<T>>(
        first: Option<T>,
        follow: F,
    ) -> Successors<T, F> {
        assemble((first, Held(follow)))
    }

    #[library(twins)]
    pub fn zip<A: IntoIterator, B: IntoIterator>(a: A, b: B) -> Zip<A::IntoIter, B::IntoIter> {
        a.into_iter().zip(b)
    }
}

pub mod convert {
    use warpweft_macros::library;

    #[library(twins)]
    pub fn identity<T>(value: T) -> T {
        value
    }
}

pub mod sync {
    use std::sync::atomic::Ordering;

    use warpweft_macros::library;

    use crate::library::atomic::{Grid, fence_in};

    #[library(twins)]
    pub fn fence(order: Ordering) {
        fence_in::<Grid>(order);
    }
}
