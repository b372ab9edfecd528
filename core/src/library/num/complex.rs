//! `num_complex::Complex`.

use std::ops::*;

use num_complex::Complex;
use num_traits::{Float, Num, NumAssign, Signed};
use warpweft_macros::library;

use super::mirror::*;
use crate::library::std::mirror;

warpweft_macros::describe_foreign_types! {
    struct Complex<T> { re: T, im: T }
}

warpweft_macros::derive_foreign_twins! {
    #[derive(Clone, Default, PartialEq, Hash)]
    struct Complex<T> { re: T, im: T }
}

#[library(methods)]
impl<T> ComplexConstructor for Complex<T> {
    fn new(re: T, im: T) -> Self {
        Complex { re, im }
    }
}

#[library(methods)]
impl<T: Clone + Num + DeviceNum> ComplexMethods for Complex<T> {
    fn i() -> Self {
        Complex { re: T::zero(), im: T::one() }
    }

    fn norm_sqr(&self) -> T {
        let Complex { re, im } = self.clone();
        re.clone() * re + im.clone() * im
    }

    fn scale(&self, factor: T) -> Self {
        self.clone() * factor
    }

    fn unscale(&self, divisor: T) -> Self {
        self.clone() / divisor
    }

    /// Squares and multiplies, from the lowest bit that is set.
    fn powu(&self, exponent: u32) -> Self {
        let mut square = self.clone();
        let mut power = None;
        let mut rest = exponent;
        while rest != 0 {
            if rest & 1 == 1 {
                power = Some(match power {
                    Some(lower) => <Self as Mul>::mul(lower, square.clone()),
                    None => square.clone(),
                });
            }
            rest >>= 1;
            if rest != 0 {
                square = square.clone() * square;
            }
        }
        power.unwrap_or_else(|| Self::one())
    }
}

#[library(methods)]
impl<T: Clone + Num + DeviceNum + Neg<Output = T>> ComplexNegationMethods for Complex<T> {
    fn conj(&self) -> Self {
        Complex { re: self.re.clone(), im: -self.im.clone() }
    }

    fn inv(&self) -> Self {
        self.conj() / self.norm_sqr()
    }

    fn powi(&self, exponent: i32) -> Self {
        let base = if exponent < 0 { self.conj() / self.norm_sqr() } else { self.clone() };
        base.powu(exponent.unsigned_abs())
    }
}

#[library(methods)]
impl<T: Clone + Signed + DeviceSigned> ComplexSignedMethods for Complex<T> {
    fn l1_norm(&self) -> T {
        T::abs(&self.re) + T::abs(&self.im)
    }
}

#[library(methods)]
impl<T: Float + DeviceFloat> ComplexFloatMethods for Complex<T> {
    fn is_nan(self) -> bool {
        self.re.is_nan() || self.im.is_nan()
    }

    fn is_infinite(self) -> bool {
        !self.is_nan() && !self.is_finite()
    }

    fn is_finite(self) -> bool {
        self.re.is_finite() && self.im.is_finite()
    }

    fn is_normal(self) -> bool {
        self.re.is_normal() && self.im.is_normal()
    }

    fn norm(self) -> T {
        self.re.hypot(self.im)
    }

    fn arg(self) -> T {
        self.im.atan2(self.re)
    }

    fn to_polar(self) -> (T, T) {
        (self.norm(), self.arg())
    }

    fn cis(angle: T) -> Self {
        Complex { re: angle.cos(), im: angle.sin() }
    }

    fn from_polar(radius: T, angle: T) -> Self {
        Self::cis(angle) * radius
    }

    fn finv(self) -> Self {
        let norm = self.norm();
        self.conj() / norm / norm
    }

    fn fdiv(self, divisor: Self) -> Self {
        self * divisor.finv()
    }

    fn exp(self) -> Self {
        let Complex { re, im } = self;
        // These are the cases of C's `cexp` in which the polar form would give a needless NaN.
        if re == T::neg_infinity() && !im.is_finite() {
            Self::zero()
        } else if re == T::infinity() && !im.is_finite() {
            Complex { re, im: T::nan() }
        } else if (re == T::infinity() || re.is_nan()) && im.is_zero() {
            self
        } else {
            Self::from_polar(re.exp(), im)
        }
    }

    fn expf(self, base: T) -> Self {
        Self::from_polar(base.powf(self.re), self.im * base.ln())
    }

    fn ln(self) -> Self {
        Complex { re: self.norm().ln(), im: self.arg() }
    }

    fn log(self, base: T) -> Self {
        Complex { re: self.norm().log(base), im: self.arg() / base.ln() }
    }

    /// On the axes, the root has a closed form that keeps its zeros exact.
    fn sqrt(self) -> Self {
        let Complex { re, im } = self;
        let two = T::one() + T::one();
        let towards_im = |size: T| if im.is_sign_positive() { size } else { -size };
        if im.is_zero() && re.is_sign_positive() {
            Complex { re: re.sqrt(), im }
        } else if im.is_zero() {
            Complex { re: T::zero(), im: towards_im((-re).sqrt()) }
        } else if re.is_zero() {
            let diagonal = (im.abs() / two).sqrt();
            Complex { re: diagonal, im: towards_im(diagonal) }
        } else {
            Self::from_polar(self.norm().sqrt(), self.arg() / two)
        }
    }

    fn powf(self, exponent: T) -> Self {
        if exponent.is_zero() {
            return Self::one();
        }
        Self::from_polar(self.norm().powf(exponent), self.arg() * exponent)
    }

    fn powc(self, exponent: Self) -> Self {
        if exponent.is_zero() { Self::one() } else { (exponent * self.ln()).exp() }
    }

    fn sin(self) -> Self {
        Complex { re: self.re.sin() * self.im.cosh(), im: self.re.cos() * self.im.sinh() }
    }

    fn cos(self) -> Self {
        Complex { re: self.re.cos() * self.im.cosh(), im: -self.re.sin() * self.im.sinh() }
    }

    fn tan(self) -> Self {
        let Complex { re, im } = self + self;
        Complex { re: re.sin(), im: im.sinh() } / (re.cos() + im.cosh())
    }

    fn sinh(self) -> Self {
        Complex { re: self.re.sinh() * self.im.cos(), im: self.re.cosh() * self.im.sin() }
    }

    fn cosh(self) -> Self {
        Complex { re: self.re.cosh() * self.im.cos(), im: self.re.sinh() * self.im.sin() }
    }

    fn tanh(self) -> Self {
        let Complex { re, im } = self + self;
        Complex { re: re.sinh(), im: im.sin() } / (re.cosh() + im.cos())
    }
}

/// Implements an operator between two numbers, with a real number on its right, and on its left.
macro_rules! operators {
    ($($trait:ident $method:ident $op:tt, |$z:ident, $w:ident, $x:ident|
       $complex:expr, $real_right:expr, $real_left:expr;)*) => {$(
        operators!(@with $trait $method [] Complex<T>, Complex<T>, |$z, $w| $complex);
        operators!(@with $trait $method [] Complex<T>, T, |$z, $x| $real_right);
        operators!(@with $trait $method ['a,] &'a Complex<T>, T, |z, x| z.clone() $op x);
        operators!(@with $trait $method ['a,] &'a Complex<T>, Complex<T>, |z, w| z.clone() $op w);
        operators!(@with $trait $method ['b,] Complex<T>, &'b Complex<T>, |z, w| z $op w.clone());
        operators! {
            @with $trait $method ['a, 'b,] &'a Complex<T>, &'b Complex<T>,
            |z, w| z.clone() $op w.clone()
        }

        const _: () = {
            // A bound by this name gets no mirror.
            use $trait as Computes;

            #[library(twins)]
            #[diagnostic::do_not_recommend]
            impl<T> $trait<Complex<T>> for T
            where
                T: Builtin + Num + Computes<Complex<T>, Output = Complex<T>>,
            {
                fn $method(self, $z: Complex<T>) -> Complex<T> {
                    let $x = self;
                    $real_left
                }
            }
        };
    )*};
    (@with $trait:ident $method:ident [$($life:tt)*] $left:ty, $right:ty,
     |$a:ident, $b:ident| $result:expr) => {
        #[library(twins)]
        #[diagnostic::do_not_recommend]
        impl<$($life)* T: Clone + Num + DeviceNum> $trait<$right> for $left {
            fn $method(self, $b: $right) -> Complex<T> {
                let $a = self;
                $result
            }
        }
    };
}

operators! {
    Add add +, |z, w, x|
        Complex { re: z.re + w.re, im: z.im + w.im },
        Complex { re: z.re + x, im: z.im },
        Complex { re: <T as Add<T>>::add(x, z.re), im: z.im };
    Sub sub -, |z, w, x|
        Complex { re: z.re - w.re, im: z.im - w.im },
        Complex { re: z.re - x, im: z.im },
        Complex { re: <T as Sub<T>>::sub(x, z.re), im: <T as Sub<T>>::sub(T::ZERO, z.im) };
    Mul mul *, |z, w, x|
        Complex {
            re: z.re.clone() * w.re.clone() - z.im.clone() * w.im.clone(),
            im: z.re * w.im + z.im * w.re,
        },
        Complex { re: z.re * x.clone(), im: z.im * x },
        z * x;
    Div div /, |z, w, x|
        Complex {
            re: z.re.clone() * w.re.clone() + z.im.clone() * w.im.clone(),
            im: z.im * w.re.clone() - z.re * w.im.clone(),
        } / w.norm_sqr(),
        Complex { re: z.re / x.clone(), im: z.im / x },
        {
            let Complex { re, im } = z * x / z.norm_sqr();
            Complex { re, im: <T as Sub<T>>::sub(T::ZERO, im) }
        };
    Rem rem %, |z, w, x|
        {
            let quotient = z.clone() / w.clone();
            z - w * (quotient.clone() - quotient % T::one())
        },
        Complex { re: z.re % x.clone(), im: z.im % x },
        Complex { re: x, im: T::ZERO } % z;
}

/// Implements a compound assignment by the operator, which for a number gives the same.
macro_rules! assignments {
    ($($trait:ident $method:ident $op:tt;)*) => {$(
        assignments!(@with $trait $method $op [] Complex<T>);
        assignments!(@with $trait $method $op ['a,] &'a Complex<T>);
        assignments!(@with $trait $method $op [] T);
    )*};
    (@with $trait:ident $method:ident $op:tt [$($life:tt)*] $right:ty) => {
        #[library(twins)]
        #[diagnostic::do_not_recommend]
        impl<$($life)* T: Clone + NumAssign + DeviceNum> $trait<$right> for Complex<T> {
            fn $method(&mut self, other: $right) {
                *self = self.clone() $op other;
            }
        }
    };
}

assignments! {
    AddAssign add_assign +;
    SubAssign sub_assign -;
    MulAssign mul_assign *;
    DivAssign div_assign /;
    RemAssign rem_assign %;
}

/// Implements what takes a number or a reference to one.
macro_rules! by_value_or_reference {
    ($([$($life:tt)*] $ty:ty;)*) => {$(
        #[library(twins)]
        impl<$($life)* T: Clone + Num + DeviceNum + Neg<Output = T>> Neg for $ty {
            fn neg(self) -> Complex<T> {
                Complex { re: -self.re.clone(), im: -self.im.clone() }
            }
        }

        #[library(twins)]
        impl<$($life)* T: Clone + Num + DeviceNum + Neg<Output = T>> DeviceInv for $ty {
            fn inv(self) -> Complex<T> {
                self.conj() / self.norm_sqr()
            }
        }

        #[library(twins)]
        impl<$($life)* T: Clone + Num + DeviceNum> Sum<$ty> for Complex<T> {
            fn sum<I: Iterator<Item = $ty>>(items: I) -> Self {
                items.fold(Self::zero(), |total, item| total + item)
            }
        }

        #[library(twins)]
        impl<$($life)* T: Clone + Num + DeviceNum> Product<$ty> for Complex<T> {
            fn product<I: Iterator<Item = $ty>>(items: I) -> Self {
                items.fold(Self::one(), |total, item| total * item)
            }
        }
    )*};
}

by_value_or_reference! {
    [] Complex<T>;
    ['a,] &'a Complex<T>;
}

#[library(twins)]
impl<T: Clone + Num + DeviceNum> From<T> for Complex<T> {
    fn from(re: T) -> Self {
        Complex { re, im: T::zero() }
    }
}

#[library(twins)]
impl<T: Clone + Num + DeviceNum> DeviceZero for Complex<T> {
    fn zero() -> Self {
        Complex { re: T::zero(), im: T::zero() }
    }

    fn is_zero(&self) -> bool {
        self.re.is_zero() && self.im.is_zero()
    }
}

#[library(twins)]
impl<T: Clone + Num + DeviceNum> DeviceOne for Complex<T> {
    fn one() -> Self {
        Complex { re: T::one(), im: T::zero() }
    }
}

impl<T: mirror::DeviceClone + DeviceNum> DeviceNum for Complex<T> {}
