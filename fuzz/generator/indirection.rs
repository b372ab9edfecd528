//! Random expressions whose value comes through `Deref`, `Index`, recursion or a `fn` pointer.

use crate::{Generator, types::Ty};

impl Generator {
    /// One of two values of type `ty`. Which one shows whether the right function was called.
    pub fn indirect(&mut self, ty: &Ty) -> String {
        let first = self.expression(ty);
        let second = self.expression(ty);
        let name = self.name();
        let split = format!("let mut {name} = Split {{ shared: {first}, mutable: {second} }};");
        match self.random.u8(..7) {
            0 => format!("{{ {split} *{name} = {name}[a & 1 == 0]; {name}.mutable }}"),
            1 => format!("{{ {split} {name}[a & 2 == 0] = *{name}; *{name} }}"),
            2 => format!("{{ {split} let lent: &mut {ty} = &mut {name}; *lent }}"),
            3 => format!("{{ {split} let lent: &{ty} = &mut {name}; *lent }}"),
            4 => format!("exchange(a % 5, {first}, {second})"),
            5 => format!("exchange({}, {first}, {second})", self.random.u8(..4)),
            _ => format!("[former::<{ty}>, latter::<{ty}>][a as usize % 2]({first}, {second})"),
        }
    }
}
