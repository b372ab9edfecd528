//! The conversions of `num-traits`.

// A bound by this path gets no mirror.
use num_traits as host;
use warpweft_macros::library;

use super::traits::Builtin;
use crate::library::{primitives::convert, std::mirror::mirror};

/// `value as B`, unless that is an integer and cannot hold its whole part.
#[library]
fn checked<A: Builtin, B: Builtin>(value: A) -> Option<B> {
    let converted = convert::<A, B>(value);
    let fits = if B::IS_FLOAT {
        true
    } else if A::IS_FLOAT {
        let whole = convert::<A, f64>(value).trunc();
        // `MAX` itself may round up, but this power of two is exact.
        let end = convert::<B, f64>(B::MAX / (B::ONE + B::ONE) + B::ONE) * 2.0;
        whole >= convert::<B, f64>(B::MIN) && whole < end
    } else {
        convert::<B, A>(converted) == value && (converted < B::ZERO) == (value < A::ZERO)
    };
    if fits { Some(converted) } else { None }
}

/// Each type has its two methods, and those of the type that they go through if not overridden.
macro_rules! conversions {
    ($($ty:ident $to:ident $from:ident, $wide:ident $to_wide:ident $from_wide:ident;)*) => {
        mirror! {
            "device code has no `ToPrimitive` for `{Self}`"
            pub trait DeviceToPrimitive: host::ToPrimitive {
                fn to_i64(&self) -> Option<i64>;

                fn to_u64(&self) -> Option<u64>;

                fn to_f64(&self) -> Option<f64> {
                    match Self::to_i64(self) {
                        Some(signed) => Some(signed as f64),
                        None => Some(Self::to_u64(self)? as f64),
                    }
                }

                $(fn $to(&self) -> Option<$ty> {
                    checked(Self::$to_wide(self)?)
                })*
            }
        }

        mirror! {
            "device code has no `FromPrimitive` for `{Self}`"
            pub trait DeviceFromPrimitive: host::FromPrimitive {
                fn from_i64(value: i64) -> Option<Self>;

                fn from_u64(value: u64) -> Option<Self>;

                fn from_f64(value: f64) -> Option<Self> {
                    match checked(value) {
                        Some(signed) => Self::from_i64(signed),
                        None => Self::from_u64(checked(value)?),
                    }
                }

                $(fn $from(value: $ty) -> Option<Self> {
                    Self::$from_wide(checked::<$ty, $wide>(value)?)
                })*
            }
        }

        conversions! {
            @builtin $($ty $to $from)* i64 to_i64 from_i64 u64 to_u64 from_u64 f64 to_f64 from_f64
        }
    };
    (@builtin $($ty:ident $to:ident $from:ident)*) => {
        #[library(twins)]
        impl<T: Builtin + host::ToPrimitive> DeviceToPrimitive for T {
            $(fn $to(&self) -> Option<$ty> {
                checked(*self)
            })*
        }

        #[library(twins)]
        impl<T: Builtin + host::FromPrimitive> DeviceFromPrimitive for T {
            $(fn $from(value: $ty) -> Option<T> {
                checked(value)
            })*
        }

        $(
            #[library(twins)]
            impl DeviceNumCast for $ty {
                fn from<N: DeviceToPrimitive>(value: N) -> Option<$ty> {
                    N::$to(&value)
                }
            }
        )*
    };
}

conversions! {
    i8 to_i8 from_i8, i64 to_i64 from_i64;
    i16 to_i16 from_i16, i64 to_i64 from_i64;
    i32 to_i32 from_i32, i64 to_i64 from_i64;
    i128 to_i128 from_i128, i64 to_i64 from_i64;
    isize to_isize from_isize, i64 to_i64 from_i64;
    u8 to_u8 from_u8, u64 to_u64 from_u64;
    u16 to_u16 from_u16, u64 to_u64 from_u64;
    u32 to_u32 from_u32, u64 to_u64 from_u64;
    u128 to_u128 from_u128, u64 to_u64 from_u64;
    usize to_usize from_usize, u64 to_u64 from_u64;
    f32 to_f32 from_f32, f64 to_f64 from_f64;
}

mirror! {
    "device code has no `NumCast` for `{Self}`"
    pub trait DeviceNumCast: host::NumCast + DeviceToPrimitive {
        fn from<N: DeviceToPrimitive>(value: N) -> Option<Self>;
    }
}

mirror! {
    "device code has no `AsPrimitive<{T}>` for `{Self}`"
    pub trait DeviceAsPrimitive<T: Copy + 'static>: host::AsPrimitive<T> {
        fn as_(self) -> T;
    }
}

#[library(twins)]
impl<A: Builtin + host::AsPrimitive<B>, B: Builtin> DeviceAsPrimitive<B> for A {
    fn as_(self) -> B {
        convert(self)
    }
}
