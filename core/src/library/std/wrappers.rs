//! `Wrapping` and `Reverse`.

use std::{
    cmp::{Ordering, Reverse},
    num::Wrapping,
    ops::*,
};

use warpweft_macros::library;

use super::widths::AnyInteger;

warpweft_macros::describe_foreign_types! {
    struct Wrapping<T>(T);
    struct Reverse<T>(T);
}

warpweft_macros::derive_foreign_twins! {
    #[derive(Clone, Default, PartialEq, PartialOrd, Ord)]
    struct Wrapping<T>(T);
    #[derive(Clone, Default, PartialEq)]
    struct Reverse<T>(T);
}

#[library(twins)]
impl<T: PartialOrd> PartialOrd for Reverse<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        PartialOrd::partial_cmp(&other.0, &self.0)
    }
}

#[library(twins)]
impl<T: Ord> Ord for Reverse<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        Ord::cmp(&other.0, &self.0)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident, $assign_trait:ident $assign_method:ident,
       |$a:ident, $b:ident: $rhs:ty| $result:expr;)*) => {$(
        // The bounds go by another name, which the macro does not add these very mirrors to.
        const _: () = {
            use {$assign_trait as Assigns, $trait as Computes};

            #[library(twins)]
            #[diagnostic::do_not_recommend]
            impl<T: AnyInteger> $trait<$rhs> for Wrapping<T>
            where
                Self: Computes<$rhs, Output = Self>,
            {
                fn $method(self, $b: $rhs) -> Self {
                    let $a = self.0;
                    Wrapping($result)
                }
            }

            #[library(twins)]
            #[diagnostic::do_not_recommend]
            impl<T: AnyInteger> $assign_trait<$rhs> for Wrapping<T> where Self: Assigns<$rhs> {
                fn $assign_method(&mut self, $b: $rhs) {
                    let $a = self.0;
                    self.0 = $result;
                }
            }
        };
    )*};
}

operators! {
    Shl shl, ShlAssign shl_assign, |a, b: usize| a << b as u32;
    Shr shr, ShrAssign shr_assign, |a, b: usize| a >> b as u32;
}

/// The operators between two `Wrapping`s, which also assign a plain number.
macro_rules! arithmetic {
    ($($trait:ident $method:ident, $assign_trait:ident $assign_method:ident,
       |$a:ident, $b:ident| $result:expr;)*) => {$(
        operators! {
            $trait $method, $assign_trait $assign_method,
            |$a, other: Wrapping<T>| { let $b = other.0; $result };
        }

        const _: () = {
            use $assign_trait as Assigns;

            #[library(twins)]
            #[diagnostic::do_not_recommend]
            impl<T: AnyInteger> $assign_trait<T> for Wrapping<T> where Self: Assigns<T> {
                fn $assign_method(&mut self, $b: T) {
                    let $a = self.0;
                    self.0 = $result;
                }
            }
        };
    )*};
}

arithmetic! {
    Add add, AddAssign add_assign, |a, b| a + b;
    Sub sub, SubAssign sub_assign, |a, b| a - b;
    Mul mul, MulAssign mul_assign, |a, b| a * b;
    Div div, DivAssign div_assign, |a, b| a.wrapping_div(b);
    Rem rem, RemAssign rem_assign, |a, b| a.wrapping_rem(b);
    BitAnd bitand, BitAndAssign bitand_assign, |a, b| a & b;
    BitOr bitor, BitOrAssign bitor_assign, |a, b| a | b;
    BitXor bitxor, BitXorAssign bitxor_assign, |a, b| a ^ b;
}

// Bounds by these names get no mirrors.
use Neg as Negates;
use Not as Inverts;

#[library(twins)]
#[diagnostic::do_not_recommend]
impl<T: AnyInteger> Neg for Wrapping<T>
where
    Self: Negates<Output = Self>,
{
    fn neg(self) -> Self {
        Wrapping(self.0.wrapping_neg())
    }
}

#[library(twins)]
#[diagnostic::do_not_recommend]
impl<T: AnyInteger> Not for Wrapping<T>
where
    Self: Inverts<Output = Self>,
{
    fn not(self) -> Self {
        Wrapping(!self.0)
    }
}
