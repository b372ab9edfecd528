//! The types that iterators can be summed and multiplied into.

use std::iter::{Product, Sum};

use half::{bf16, f16};
use warpweft_macros::library;

use crate::library::primitives::convert;

/// Each type has the type that it accumulates in, and its empty sum, which for floats is -0.
macro_rules! totals {
    ($($ty:ty as $wide:ty, $zero:expr;)*) => {$(
        totals!(@items $ty, $ty, $wide, $zero, item, item);
        totals!(@items &'a $ty, $ty, $wide, $zero, item, *item, 'a);
    )*};
    (
        @items $item:ty, $ty:ty, $wide:ty, $zero:expr, $name:ident, $value:expr
        $(, $life:lifetime)?
    ) => {
        #[library(twins)]
        impl<$($life)?> Sum<$item> for $ty {
            fn sum<I: Iterator<Item = $item>>(items: I) -> Self {
                convert(items.fold($zero, |total: $wide, $name| {
                    total + convert::<$ty, $wide>($value)
                }))
            }
        }

        #[library(twins)]
        impl<$($life)?> Product<$item> for $ty {
            fn product<I: Iterator<Item = $item>>(items: I) -> Self {
                convert(items.fold(convert(1), |total: $wide, $name| {
                    total * convert::<$ty, $wide>($value)
                }))
            }
        }
    };
}

totals! {
    u8 as u8, 0; u16 as u16, 0; u32 as u32, 0; u64 as u64, 0; usize as usize, 0;
    i8 as i8, 0; i16 as i16, 0; i32 as i32, 0; i64 as i64, 0; isize as isize, 0;
    u128 as u128, 0; i128 as i128, 0;
    f16 as f32, -0.0; bf16 as f32, -0.0; f32 as f32, -0.0; f64 as f64, -0.0;
}

/// An `Option` or a `Result` has the total of its items, unless one is a failure.
macro_rules! fallible_totals {
    ($($trait:ident $method:ident;)*) => {$(
        #[library(twins)]
        impl<T: $trait<U>, U, E> $trait<Result<U, E>> for Result<T, E> {
            fn $method<I: Iterator<Item = Result<U, E>>>(items: I) -> Self {
                let mut outcome = Ok(());
                let items = items.map_while(|item| item.map_err(|error| outcome = Err(error)).ok());
                let total = <T as $trait<U>>::$method(items);
                outcome.map(|()| total)
            }
        }

        #[library(twins)]
        impl<T: $trait<U>, U> $trait<Option<U>> for Option<T> {
            fn $method<I: Iterator<Item = Option<U>>>(items: I) -> Self {
                <Result<T, ()> as $trait<Result<U, ()>>>::$method(
                    items.map(|item| item.ok_or(())),
                )
                .ok()
            }
        }
    )*};
}

fallible_totals!(Sum sum; Product product;);
