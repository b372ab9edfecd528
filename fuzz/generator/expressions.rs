//! Random expressions of a given type. Each can stand as an operand or a receiver.

use crate::{Access, Generator, types::Ty};

const LITERALS: [u64; 12] = [0, 1, 1, 2, 3, 7, 8, 100, 255, 0x8000, 0x8000_0000, u64::MAX];
pub const OPERATORS: [&str; 6] = ["+", "-", "*", "&", "|", "^"];
const BINARY_METHODS: [&str; 7] = [
    "min",
    "max",
    "wrapping_sub",
    "saturating_add",
    "saturating_sub",
    "saturating_mul",
    "midpoint",
];
const COUNTS: [&str; 3] = ["count_ones", "leading_zeros", "trailing_zeros"];
const CHECKED: [&str; 5] =
    ["checked_add", "checked_sub", "checked_mul", "checked_div", "checked_rem"];

impl Generator {
    pub fn expression(&mut self, ty: &Ty) -> String {
        let mut places = self.places(Access::Read);
        places.retain(|(_, other)| other == ty);
        if !places.is_empty() && (self.depth == 0 || self.random.u8(..3) == 0) {
            return self.pick(&places).0;
        }
        let code = if self.depth == 0 {
            self.construct(ty)
        } else if self.random.u8(..4) == 0 {
            self.nested(&[], |g| g.control(ty))
        } else if self.random.u8(..24) == 0 {
            self.nested(&[], |g| g.indirect(ty))
        } else {
            self.nested(&[], |g| g.compute(ty))
        };
        self.through_macro(code, ty)
    }

    /// An expression that sees `name`, in a closure that is called while variables are borrowed.
    pub fn closure_body(&mut self, name: &str, input: &Ty, output: &Ty) -> String {
        self.borrowing(|g| g.enclosed(|g| g.nested(&[(name, input)], |g| g.expression(output))))
    }

    /// A value built from its parts.
    fn construct(&mut self, ty: &Ty) -> String {
        let literal = self.pick(&LITERALS);
        match ty {
            Ty::Integer(_) | Ty::Float(_) if self.random.bool() => {
                let mut numbers = self.places(Access::Read);
                numbers.retain(|(_, ty)| matches!(ty, Ty::Integer(_) | Ty::Float(_)));
                format!("{} as {ty}", self.pick(&numbers).0)
            }
            Ty::Integer(_) => format!("{literal}u64 as {ty}"),
            Ty::Float(_) => {
                format!("{}{ty}", self.pick(&["0.0", "-0.0", "1.0", "-2.5", "0.1", "3e38"]))
            }
            Ty::Bool => format!("a & {} == 0", 1 << self.random.u8(..4)),
            Ty::Option(_) if literal == 0 => format!("{ty}::None"),
            Ty::Option(inner) => format!("Some({})", self.expression(inner)),
            Ty::Result(_) if literal < 2 => format!("{ty}::Err(a as u16)"),
            Ty::Result(inner) => format!("{ty}::Ok({})", self.expression(inner)),
            Ty::Slice(_) => unreachable!("no value is a slice"),
            Ty::Tuple(first, second) => {
                format!("({}, {})", self.expression(first), self.expression(second))
            }
            Ty::Array(element, len) if literal < 3 => {
                format!("[{}; {len}]", self.expression(element))
            }
            Ty::Array(element, len) => {
                format!(
                    "[{}]",
                    Vec::from_iter((0..*len).map(|_| self.expression(element))).join(", ")
                )
            }
            Ty::Tagged(inner) => {
                format!(
                    "Tagged {{ value: {}, tag: {} }}",
                    self.expression(inner),
                    self.expression(&Ty::U8)
                )
            }
            Ty::Choice(_) if literal == 0 => format!("{ty}::Nothing"),
            Ty::Choice(inner) if literal < 8 => format!("Choice::One({})", self.expression(inner)),
            Ty::Choice(inner) => {
                format!(
                    "Choice::Two {{ count: {}, first: {} }}",
                    self.expression(&Ty::U32),
                    self.expression(inner)
                )
            }
        }
    }

    /// A value from the operators and methods of its type.
    fn compute(&mut self, ty: &Ty) -> String {
        let choice = self.random.u8(..16);
        let name = self.name();
        let other = self.ty(1);
        let infix = |g: &mut Self, ty: &Ty, operators: &[&str]| {
            format!("{} {} {}", g.expression(ty), g.pick(operators), g.expression(ty))
        };
        let method = |g: &mut Self, ty: &Ty, names: &[&str], argument: Option<&Ty>| {
            let receiver = g.expression(ty);
            let name = g.pick(names);
            format!("{receiver}.{name}({})", argument.map_or(String::new(), |ty| g.expression(ty)))
        };
        let number = self.number_ty();
        let integer = self.integer_ty();
        match (ty, choice) {
            (Ty::Integer(_) | Ty::Float(_), 0 | 1) => {
                format!("{} as {ty}", self.expression(&number))
            }
            (Ty::Integer(_), 2..5) => infix(self, ty, &OPERATORS),
            (Ty::Integer(_), 5) => format!(
                "{} {} ({} | 1)",
                self.expression(ty),
                self.pick(&["/", "%"]),
                self.expression(ty)
            ),
            (Ty::Integer(_), 6) => format!(
                "{} {} {}",
                self.expression(ty),
                self.pick(&["/", "%"]),
                self.random.u8(1..128)
            ),
            (Ty::Integer(_), 7) => format!(
                "{} {} {}",
                self.expression(ty),
                self.pick(&["<<", ">>"]),
                self.expression(&integer)
            ),
            (Ty::Integer(_), 8) => method(self, ty, &BINARY_METHODS, Some(ty)),
            (Ty::Integer(_), 9) => {
                method(self, ty, &["rotate_left", "rotate_right"], Some(&Ty::U32))
            }
            (Ty::Integer(_), 10) => format!("{} as {ty}", method(self, &integer, &COUNTS, None)),
            (Ty::Integer(name), 11) if name.starts_with('u') && self.random.bool() => {
                let [x, y, z] = [(); 3].map(|()| self.expression(ty));
                let pair = match self.pick(&["carrying_add", "borrowing_sub", "carrying_mul"]) {
                    "carrying_mul" => format!("{x}.carrying_mul({y}, {z})"),
                    method => format!("{x}.{method}({y}, {z} & 1 == 1)"),
                };
                format!("{{ let (low, high) = {pair}; low ^ {ty}::from(high) << 1 }}")
            }
            (Ty::Integer(_), 11) => {
                let pair = method(self, ty, &["overflowing_add", "overflowing_mul"], Some(ty));
                format!("{{ let (value, flag) = {pair}; value ^ {ty}::from(flag) }}")
            }
            (Ty::Integer(_), 12) => match self.random.u8(..4) {
                0 => format!("{ty}::from_be_bytes({}.to_le_bytes())", self.expression(ty)),
                1 => format!("{}.wrapping_pow(a % 4)", self.expression(ty)),
                2 => format!("{}.div_ceil(1 + a % 9) as {ty}", self.expression(&Ty::U32)),
                _ => format!(
                    "{}.cmp(&{}) as {ty}",
                    self.expression(&integer),
                    self.borrowing(|g| g.expression(&integer))
                ),
            },
            (Ty::Integer(_), 13) => {
                let items = self.iterator(&other);
                let test = self.closure_body(&name, &other, &Ty::Bool);
                if self.random.bool() {
                    format!("{items}.position(|{name}| {test}).unwrap_or(9) as {ty}")
                } else {
                    format!("{items}.filter(|&{name}| {test}).count() as {ty}")
                }
            }
            (Ty::Integer(_), 14 | 15) if self.random.u8(..3) == 0 => {
                format!("({} >> 32) as {ty}", self.calls_at_both_ends())
            }
            (Ty::Integer(_), 14) => {
                format!("weigh({}) as {ty}", self.expression(&Ty::Array(other.into(), 2)))
            }
            (Ty::Integer(_), _) => format!("{}.sum::<{ty}>()", self.iterator(ty)),
            (Ty::Float(_), 2..9) => infix(self, ty, &["+", "-", "*", "/", "%"]),
            (Ty::Float(_), 9..11) => {
                let half = self.pick(&["warpweft::f16", "warpweft::bf16"]);
                let [x, y] =
                    [(); 2].map(|()| format!("{half}::from_f32({} as f32)", self.expression(ty)));
                format!("{ty}::from({x} {} {y})", self.pick(&["+", "-", "*", "/"]))
            }
            (Ty::Float(_), _) => {
                method(self, ty, &["abs", "sqrt", "floor", "round", "trunc"], None)
            }
            (Ty::Bool, 0) => self.comparison_of_variants(),
            (Ty::Bool, 1..5) => infix(self, &number, &["<", "<=", "==", "!=", ">", ">="]),
            (Ty::Bool, 5..8) => infix(self, ty, &["&&", "||", "^"]),
            (Ty::Bool, 8..10) => self.borrowing(|g| infix(g, &other, &["==", "!=", "<", ">="])),
            (Ty::Bool, 10..12) => format!(
                "matches!({}, [0 | 1, ..] | [.., 100..=127])",
                self.expression(&Ty::Array(integer.into(), 3))
            ),
            (Ty::Bool, _) => {
                let items = self.iterator(&other);
                let name_of = self.pick(&["any", "all"]);
                format!("{items}.{name_of}(|{name}| {})", self.closure_body(&name, &other, ty))
            }
            (Ty::Option(inner), 0..4) if matches!(**inner, Ty::Integer(_)) => {
                method(self, inner, &CHECKED, Some(inner))
            }
            (Ty::Option(inner), 9..12) if matches!(**inner, Ty::Integer(_)) => {
                format!("{inner}::try_from({}).ok()", self.expression(&integer))
            }
            (Ty::Option(inner), 4..6) => {
                format!("{}.{}", self.iterator(inner), self.pick(&["next()", "last()", "nth(1)"]))
            }
            (Ty::Option(inner), 6..8) => method(self, &Ty::Bool, &["then_some"], Some(inner)),
            (Ty::Option(_), 8) => method(self, ty, &["or", "xor"], Some(ty)),
            (Ty::Array(element, len), 0..3) => {
                let source = self.expression(&Ty::Array(other.clone().into(), *len));
                format!("{source}.map(|{name}| {})", self.closure_body(&name, &other, element))
            }
            (Ty::Array(element, len), 3..6) => format!(
                "core::array::from_fn::<_, {len}, _>(|{name}| {})",
                self.closure_body(&name, &Ty::Integer("usize"), element)
            ),
            (Ty::Result(inner), 0..6) => {
                format!("{}.ok_or(7u16)", self.expression(&Ty::Option(inner.clone())))
            }
            (Ty::Tagged(_), 0..3) => {
                format!("{} + {}", self.expression(ty), self.expression(&Ty::U8))
            }
            (Ty::Tagged(_), 3..5) => format!("Tagged {{ tag: 9, ..{} }}", self.expression(ty)),
            _ => self.construct(ty),
        }
    }
}
