//! The types that every random program can use, and the digest of its variables.

pub use items::*;

#[warpweft::device]
mod items {
    #[derive(Clone, Copy, PartialEq, PartialOrd)]
    pub struct Tagged<T> {
        pub tag: u8,
        pub value: T,
    }

    #[derive(Clone, Copy, PartialEq, PartialOrd)]
    pub enum Choice<T> {
        Nothing,
        One(T),
        Two { first: T, count: u32 },
    }

    pub trait Digest: Copy {
        fn digest(self) -> u64;

        fn mix(self, other: impl Digest) -> u64 {
            (self.digest().rotate_left(23) ^ other.digest()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        }
    }

    impl Digest for f64 {
        fn digest(self) -> u64 {
            if self.is_nan() { 1 } else { self.to_bits() }
        }
    }

    impl Digest for f32 {
        fn digest(self) -> u64 {
            f64::from(self).digest()
        }
    }

    impl<T: Digest> Digest for Option<T> {
        fn digest(self) -> u64 {
            self.map_or(2, |value| 3u8.mix(value))
        }
    }

    impl<T: Digest, U: Digest> Digest for (T, U) {
        fn digest(self) -> u64 {
            self.0.mix(self.1)
        }
    }

    impl<T: Digest, const N: usize> Digest for [T; N] {
        fn digest(self) -> u64 {
            self.iter().fold(4, |digest, &element| digest.mix(element))
        }
    }

    impl<T: Digest> Digest for Tagged<T> {
        fn digest(self) -> u64 {
            self.tag.mix(self.value)
        }
    }

    impl<T: Digest> Digest for Choice<T> {
        fn digest(self) -> u64 {
            match self {
                Self::Nothing => 5,
                Self::One(value) => 6u8.mix(value),
                Self::Two { first, count } => count.mix(first),
            }
        }
    }
}

macro_rules! integers {
    ($($ty:ty)*) => {$(
        #[warpweft::device]
        impl Digest for $ty {
            fn digest(self) -> u64 {
                self as _
            }
        }
    )*};
}

integers!(bool u8 i8 u16 i16 u32 i32 u64 i64 usize isize);
