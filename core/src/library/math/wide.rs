//! Numbers with about 100 bits of precision, in which the `f64` functions keep their last bit
//! right.

use std::ops::{Add, Div, Mul, Neg, Sub};

use warpweft_macros::library;

/// The sum of two `f64`s, of which the first is that sum rounded. It must stay far from overflow.
#[library]
#[derive(Clone, Copy)]
pub struct Wide {
    pub high: f64,
    pub low: f64,
}

#[library]
impl Wide {
    pub const ONE: Self = Self { high: 1.0, low: 0.0 };

    pub fn exact(value: f64) -> Self {
        Self { high: value, low: 0.0 }
    }

    pub fn from_parts([high, low]: [f64; 2]) -> Self {
        Self { high, low }
    }

    /// `a + b`, exactly.
    pub fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    /// `a * b`, exactly.
    pub fn product(a: f64, b: f64) -> Self {
        let high = a * b;
        Self { high, low: a.mul_add(b, -high) }
    }

    /// Adds something that is much smaller.
    pub fn nudge(self, small: f64) -> Self {
        let low = self.low + small;
        let high = self.high + low;
        Self { high, low: low - (high - self.high) }
    }

    /// Multiplies by a power of two.
    pub fn scale(self, power: f64) -> Self {
        Self { high: self.high * power, low: self.low * power }
    }

    pub fn root(self) -> Self {
        let high = self.high.sqrt();
        if high == 0.0 {
            return self;
        }
        Self::exact(high).nudge(((-high).mul_add(high, self.high) + self.low) / (2.0 * high))
    }
}

#[library]
impl Neg for Wide {
    type Output = Self;

    fn neg(self) -> Self {
        self.scale(-1.0)
    }
}

#[library]
impl Add for Wide {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::sum(self.high, other.high).nudge(self.low + other.low)
    }
}

#[library]
impl Sub for Wide {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

#[library]
impl Mul for Wide {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self::product(self.high, other.high)
            .nudge(self.high.mul_add(other.low, self.low * other.high))
    }
}

#[library]
impl Div for Wide {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let high = self.high / other.high;
        let rest = (-high).mul_add(other.high, self.high) + (-high).mul_add(other.low, self.low);
        Self::exact(high).nudge(rest / other.high)
    }
}
