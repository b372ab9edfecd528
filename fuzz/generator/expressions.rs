//! Random expressions of a given type. Each can stand as an operand or a receiver.

use crate::{Generator, types::Ty};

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
        let mut places = self.places(0, false);
        places.retain(|(_, other)| other == ty);
        if !places.is_empty() && (self.depth == 0 || self.random.u8(..3) == 0) {
            return self.pick(&places).0;
        }
        let code = match self.depth > 0 && self.random.u8(..4) == 0 {
            true => self.nested(&[], |g| g.control(ty)),
            false if self.depth == 0 => self.construct(ty),
            false => self.nested(&[], |g| g.compute(ty)),
        };
        format!("({code})")
    }

    /// An expression that sees `name`, in a closure that is called while variables are borrowed.
    fn closure_body(&mut self, name: &str, input: &Ty, output: &Ty) -> String {
        self.borrowing(|g| g.enclosed(|g| g.nested(&[(name, input)], |g| g.expression(output))))
    }

    /// A value built from its parts.
    fn construct(&mut self, ty: &Ty) -> String {
        let literal = self.pick(&LITERALS);
        match ty {
            Ty::Integer(_) | Ty::Float(_) if self.random.bool() => {
                let mut numbers = self.places(0, false);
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
                    self.expression(&Ty::Integer("u8"))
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
        let (choice, name, other) = (self.random.u8(..12), self.name(), self.ty(1));
        let infix = |g: &mut Self, ty: &Ty, operators: &[&str]| {
            format!("{} {} {}", g.expression(ty), g.pick(operators), g.expression(ty))
        };
        let method = |g: &mut Self, ty: &Ty, names: &[&str], argument: Option<&Ty>| {
            let (receiver, name) = (g.expression(ty), g.pick(names));
            format!("{receiver}.{name}({})", argument.map_or(String::new(), |ty| g.expression(ty)))
        };
        let (number, integer) = (self.number_ty(), self.integer_ty());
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
            (Ty::Integer(_), _) => format!("{}.sum::<{ty}>()", self.iterator(ty)),
            (Ty::Float(_), 2..9) => infix(self, ty, &["+", "-", "*", "/", "%"]),
            (Ty::Float(_), _) => {
                method(self, ty, &["abs", "sqrt", "floor", "round", "trunc"], None)
            }
            (Ty::Bool, 0..5) => infix(self, &number, &["<", "<=", "==", "!=", ">", ">="]),
            (Ty::Bool, 5..8) => infix(self, ty, &["&&", "||", "^"]),
            (Ty::Bool, 8..10) => self.borrowing(|g| infix(g, &other, &["==", "!=", "<", ">="])),
            (Ty::Bool, _) => {
                let (items, name_of) = (self.iterator(&other), self.pick(&["any", "all"]));
                format!("{items}.{name_of}(|{name}| {})", self.closure_body(&name, &other, ty))
            }
            (Ty::Option(inner), 0..4) if matches!(**inner, Ty::Integer(_)) => {
                method(self, inner, &CHECKED, Some(inner))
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
            _ => self.construct(ty),
        }
    }

    /// A short iterator with items of type `item`.
    fn iterator(&mut self, item: &Ty) -> String {
        let (name, len) = (self.name(), self.random.usize(1..5));
        let mut code = match self.random.bool() {
            true => {
                format!("{}.iter().copied()", self.expression(&Ty::Array(item.clone().into(), len)))
            }
            false => {
                let range = self.range();
                format!("{range}.map(|{name}| {})", self.closure_body(&name, &Ty::U32, item))
            }
        };
        code += self.pick(&["", "", ".rev()"]);
        match self.random.u8(..6) {
            0 => format!("{code}.filter(|&{name}| {})", self.closure_body(&name, item, &Ty::Bool)),
            1 => format!(
                "{code}.take_while(|&{name}| {})",
                self.closure_body(&name, item, &Ty::Bool)
            ),
            2 => format!("{code}.{}(1 + a as usize % 3)", self.pick(&["skip", "take", "step_by"])),
            _ => code,
        }
    }

    /// A short range of `u32`.
    pub fn range(&mut self) -> String {
        let end = match self.random.bool() {
            true => self.random.u8(..5).to_string(),
            false => format!("{} % 5", self.expression(&Ty::U32)),
        };
        format!("({}u32{}{end})", self.random.u8(..2), self.pick(&["..", "..="]))
    }

    /// A value of any type, by way of control flow or a call.
    fn control(&mut self, ty: &Ty) -> String {
        let (name, other) = (self.name(), self.ty(1));
        let with = |g: &mut Self, bound: &Ty| g.nested(&[(&name, bound)], |g| g.expression(ty));
        let guard = |g: &mut Self, bound: &Ty| g.closure_body(&name, bound, &Ty::Bool);
        let option = |ty: &Ty| Ty::Option(ty.clone().into());
        let function = self.functions.iter().find(|function| function.2 == *ty).cloned();
        match (self.random.u8(..9), function) {
            (0..5, Some((callee, input, _))) => {
                format!("{callee}({}, {})", self.expression(&input), self.expression(&Ty::U32))
            }
            (0, _) if matches!(self.output, Some(Ty::Option(_))) => {
                format!("{}?", self.expression(&option(ty)))
            }
            (0 | 1, _) => format!(
                "if {} {} else {}",
                self.expression(&Ty::Bool),
                self.block(ty),
                self.block(ty)
            ),
            (2, _) => format!(
                "match {} {{ Choice::One({name}) | Choice::Two {{ first: {name}, count: 0..9 }} if {} => {}, \
                 Choice::Two {{ count: {name}, .. }} => {}, _ => {} }}",
                self.expression(&Ty::Choice(other.clone().into())),
                guard(self, &other),
                with(self, &other),
                with(self, &Ty::U32),
                self.expression(ty)
            ),
            (3, _) => {
                let integer = self.integer_ty();
                let (value, first) = (self.expression(&integer), self.expression(ty));
                let (second, rest) = (with(self, &integer), self.expression(ty));
                format!(
                    "match {value} {{ 0 | 2 => {first}, {name} @ 3..=100 => {second}, _ => {rest} }}"
                )
            }
            (4, _) => {
                let (value, condition) = (self.expression(&option(&other)), guard(self, &other));
                let (some, none) = (with(self, &other), self.expression(ty));
                format!(
                    "if let Some({name}) = {value} && {condition} {{ {some} }} else {{ {none} }}"
                )
            }
            (5, _) => {
                format!("{}.unwrap_or({})", self.expression(&option(ty)), self.expression(ty))
            }
            (6, _) => {
                let (items, first) = (self.iterator(&other), self.borrowing(|g| g.expression(ty)));
                let total = self.name();
                let step = self.nested(&[(&total, ty)], |g| g.closure_body(&name, &other, ty));
                format!("{items}.fold({first}, |{total}, {name}| {step})")
            }
            _ => self.block(ty),
        }
    }
}
