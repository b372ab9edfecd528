//! The types of a random program.

use std::{fmt, rc::Rc};

use crate::{Access, Generator, Kind, Variable};

const INTEGERS: [&str; 14] = [
    "u8", "i8", "u16", "i16", "u32", "u32", "i32", "i32", "u64", "i64", "usize", "isize", "u128",
    "i128",
];

#[derive(Clone, PartialEq)]
pub enum Ty {
    Integer(&'static str),
    Float(&'static str),
    Bool,
    Option(Rc<Ty>),
    /// Its error is a `u16`.
    Result(Rc<Ty>),
    Tuple(Rc<Ty>, Rc<Ty>),
    Array(Rc<Ty>, usize),
    /// Only what a reference points to has this type. It is never empty.
    Slice(Rc<Ty>),
    /// The struct and the enum of `tests/random/support.rs`.
    Tagged(Rc<Ty>),
    Choice(Rc<Ty>),
}

impl Ty {
    pub const U8: Self = Self::Integer("u8");
    pub const U32: Self = Self::Integer("u32");
    pub const U64: Self = Self::Integer("u64");

    /// The fields of `place`, if it is a struct or tuple of this type.
    pub fn fields(&self, place: &str) -> Vec<(String, Self)> {
        match self {
            Self::Tuple(first, second) => vec![
                (format!("({place}).0"), (**first).clone()),
                (format!("({place}).1"), (**second).clone()),
            ],
            Self::Tagged(inner) => {
                vec![
                    (format!("{place}.value"), (**inner).clone()),
                    (format!("{place}.tag"), Self::U8),
                ]
            }
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer(name) | Self::Float(name) => f.write_str(name),
            Self::Bool => f.write_str("bool"),
            Self::Option(inner) => write!(f, "Option::<{inner}>"),
            Self::Result(inner) => write!(f, "Result::<{inner}, u16>"),
            Self::Slice(element) => write!(f, "[{element}]"),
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
        match self.random.u8(..if levels == 0 { 7 } else { 17 }) {
            0 => Ty::Bool,
            1..7 => self.number_ty(),
            7 => Ty::Option(inner(self)),
            11 => Ty::Result(inner(self)),
            8 | 12 => Ty::Tuple(inner(self), inner(self)),
            9 | 13 => Ty::Tagged(inner(self)),
            10 => Ty::Choice(inner(self)),
            _ => Ty::Array(inner(self), self.random.usize(1..6)),
        }
    }

    /// The positions of the variables, closures aside, that allow `access` here.
    pub fn usable(&self, access: Access) -> Vec<usize> {
        let first = if access == Access::Write { self.borrowed } else { 0 };
        let allows = |v: &Variable| v.access >= access && !matches!(v.kind, Kind::Closure);
        (first..self.variables.len()).filter(|&at| allows(&self.variables[at])).collect()
    }

    /// The places in all the variables that allow `access` here.
    pub fn places(&mut self, access: Access) -> Vec<(String, Ty)> {
        self.usable(access).into_iter().flat_map(|position| self.places_in(position)).collect()
    }

    /// A variable, and each field and one element of it, with their types.
    pub fn places_in(&mut self, position: usize) -> Vec<(String, Ty)> {
        let Variable { name, ty, .. } = self.variables[position].clone();
        let mut pending = vec![(name, ty)];
        let mut places = Vec::new();
        while let Some((place, ty)) = pending.pop() {
            let reference = place.strip_prefix("(*").and_then(|rest| rest.strip_suffix(')'));
            let base = reference.filter(|_| self.random.bool()).unwrap_or(&place);
            pending.extend(ty.fields(base));
            let shifted = format!("(a >> {}) as usize", self.random.u8(..4));
            if let Ty::Array(element, _) | Ty::Slice(element) = &ty {
                let index = match (&ty, self.random.u8(..20)) {
                    (Ty::Array(_, len), 0) => format!("{shifted} % {}", len + 1),
                    (Ty::Array(_, len), 1..10) => format!("{shifted} % {len}"),
                    (Ty::Array(_, len), _) => self.random.usize(..len).to_string(),
                    _ => format!("{shifted} % {base}.len()"),
                };
                pending.push((format!("{base}[{index}]"), (**element).clone()));
            }
            places.push((place, ty));
        }
        places
    }
}
