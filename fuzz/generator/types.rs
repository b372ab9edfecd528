//! The types of a random program.

use std::{fmt, rc::Rc};

use crate::Generator;

const INTEGERS: [&str; 12] =
    ["u8", "i8", "u16", "i16", "u32", "u32", "i32", "i32", "u64", "i64", "usize", "isize"];

#[derive(Clone, PartialEq)]
pub enum Ty {
    Integer(&'static str),
    Float(&'static str),
    Bool,
    Option(Rc<Ty>),
    Tuple(Rc<Ty>, Rc<Ty>),
    Array(Rc<Ty>, usize),
    /// The struct and the enum of `tests/random/support.rs`.
    Tagged(Rc<Ty>),
    Choice(Rc<Ty>),
}

impl Ty {
    pub const U32: Self = Self::Integer("u32");
    pub const U64: Self = Self::Integer("u64");
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer(name) | Self::Float(name) => f.write_str(name),
            Self::Bool => f.write_str("bool"),
            Self::Option(inner) => write!(f, "Option::<{inner}>"),
            Self::Tuple(first, second) => write!(f, "({first}, {second})"),
            Self::Array(element, len) => write!(f, "[{element}; {len}]"),
            Self::Tagged(inner) => write!(f, "Tagged::<{inner}>"),
            Self::Choice(inner) => write!(f, "Choice::<{inner}>"),
        }
    }
}

impl Generator {
    pub fn integer_ty(&mut self) -> Ty {
        Ty::Integer(self.pick(&INTEGERS))
    }

    pub fn number_ty(&mut self) -> Ty {
        match self.random.u8(..5) {
            0 => Ty::Float(self.pick(&["f32", "f64"])),
            _ => self.integer_ty(),
        }
    }

    /// A type with up to `levels` of others inside.
    pub fn ty(&mut self, levels: u32) -> Ty {
        let inner = |g: &mut Self| Rc::new(g.ty(levels - 1));
        match self.random.u8(..if levels == 0 { 7 } else { 14 }) {
            0 => Ty::Bool,
            1..7 => self.number_ty(),
            7 => Ty::Option(inner(self)),
            8 => Ty::Tuple(inner(self), inner(self)),
            9 => Ty::Tagged(inner(self)),
            10 => Ty::Choice(inner(self)),
            _ => Ty::Array(inner(self), self.random.usize(1..6)),
        }
    }

    /// Each variable from `first` on, and each field and one element of it, with their types.
    pub fn places(&mut self, first: usize, must_be_mutable: bool) -> Vec<(String, Ty)> {
        let usable = self.variables[first..].iter().filter(|v| v.is_mutable || !must_be_mutable);
        let mut pending = Vec::from_iter(usable.map(|v| (v.name.clone(), v.ty.clone())));
        let mut places = Vec::new();
        while let Some((place, ty)) = pending.pop() {
            match &ty {
                Ty::Tuple(first, second) => pending.extend([
                    (format!("({place}).0"), (**first).clone()),
                    (format!("({place}).1"), (**second).clone()),
                ]),
                Ty::Tagged(inner) => pending.extend([
                    (format!("{place}.value"), (**inner).clone()),
                    (format!("{place}.tag"), Ty::Integer("u8")),
                ]),
                Ty::Array(element, len) => {
                    let index = match self.random.u8(..20) {
                        0 => format!("a as usize % {}", len + 1),
                        1..10 => format!("(a >> {}) as usize % {len}", self.random.u8(..4)),
                        _ => self.random.usize(..len).to_string(),
                    };
                    pending.push((format!("{place}[{index}]"), (**element).clone()));
                }
                Ty::Integer(_) | Ty::Float(_) | Ty::Bool | Ty::Option(_) | Ty::Choice(_) => {}
            }
            places.push((place, ty));
        }
        places
    }
}
