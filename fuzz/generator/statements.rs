//! Random statements.

use crate::{Generator, Variable, expressions::OPERATORS, types::Ty};

impl Generator {
    /// A block with a value of type `ty`.
    pub fn block(&mut self, ty: &Ty) -> String {
        self.nested(&[], |g| format!("{{ {} {} }}", g.statement(), g.expression(ty)))
    }

    fn body(&mut self, bindings: &[(&str, &Ty)]) -> String {
        self.nested(bindings, |g| format!("{} {}", g.statement(), g.statement()))
    }

    pub fn declaration(&mut self) -> String {
        let returned = self.functions.first().map(|function| function.2.clone());
        let ty = returned.filter(|_| self.random.u8(..4) == 0).unwrap_or_else(|| self.ty(2));
        let (name, value) = (self.name(), self.expression(&ty));
        let code = format!("let mut {name}: {ty} = {value};");
        self.variables.push(Variable { name, ty, is_mutable: true });
        code
    }

    pub fn statement(&mut self) -> String {
        match self.random.u8(..if self.depth == 0 { 7 } else { 13 }) {
            0 => self.declaration(),
            1 if !self.loops.is_empty() => {
                let label = self.pick(&self.loops.clone());
                format!(
                    "if {} {{ {} '{label}; }}",
                    self.expression(&Ty::Bool),
                    self.pick(&["break", "continue"])
                )
            }
            1..7 => self.change(),
            7 => format!(
                "if {} {{ {} }} else {{ {} }}",
                self.expression(&Ty::Bool),
                self.body(&[]),
                self.body(&[])
            ),
            8..11 => self.repetition(),
            11 if let Some(output) = self.output.clone() => {
                format!(
                    "if a % 7 == 3 && {} {{ return {}; }}",
                    self.expression(&Ty::Bool),
                    self.expression(&output)
                )
            }
            _ => {
                let (closure, name) = (self.name(), self.name());
                let (body, moves) =
                    (self.enclosed(|g| g.body(&[(&name, &Ty::U32)])), self.pick(&["", "", "move"]));
                format!(
                    "{{ let mut {closure} = {moves} |{name}: u32| {{ {body} }}; {closure}(a); {closure}(3); }}"
                )
            }
        }
    }

    fn repetition(&mut self) -> String {
        let (label, name, range) = (self.name(), self.name(), self.range());
        self.loops.push(label.clone());
        let body = self.body(&[(&name, &Ty::U32)]);
        self.loops.pop();
        match self.random.u8(..4) {
            0 => format!(
                "let mut {name} = a % 4; '{label}: while {name} < 3 {{ {name} += 1; {body} }}"
            ),
            1 => format!(
                "let mut {label} = {range}; '{label}: while let Some({name}) = {label}.next_back() {{ {body} }}"
            ),
            _ => format!("'{label}: for {name} in {range} {{ {body} }}"),
        }
    }

    /// A statement that changes a variable, if one can be changed.
    fn change(&mut self) -> String {
        let mut places = self.places(self.borrowed, true);
        if places.is_empty() {
            return self.declaration();
        }
        let ((place, ty), name) = (self.pick(&places), self.name());
        places.retain(|(_, other)| *other == ty);
        let (other, value) = (self.pick(&places).0, self.expression(&ty));
        match (&ty, self.random.u8(..8)) {
            (_, 0) => format!("({place}, {other}) = ({value}, {place});"),
            (_, 1) => format!(
                "{{ let {name} = {value}; let chosen = if {} {{ &mut {place} }} else {{ &mut {other} }}; *chosen = {name}; }}",
                self.expression(&Ty::Bool)
            ),
            (Ty::Integer(_), 2..7) => format!("{place} {}= {value};", self.pick(&OPERATORS)),
            (Ty::Float(_), 2..7) => format!("{place} {}= {value};", self.pick(&OPERATORS[..3])),
            (Ty::Array(_, len), 2) => format!("{place}[a as usize % {len}..].reverse();"),
            (Ty::Array(_, len), 3) => format!("{place}.swap(0, a as usize % {len});"),
            (Ty::Array(..), 4) => format!(
                "{{ let {name} = {value}; for (to, from) in {place}.iter_mut().skip(1).zip(&{name}) {{ *to = *from; }} }}"
            ),
            (Ty::Option(inner), 2..5) => {
                format!(
                    "{{ let {name} = {}; if let Some(held) = &mut {place} {{ *held = {name}; }} }}",
                    self.expression(inner)
                )
            }
            _ => format!("{place} = {value};"),
        }
    }
}
