//! Random macros and `cfg`s, which leave the value of an expression as it is.

use crate::{Generator, types::Ty};

impl Generator {
    /// The expression `code`, which is now and then passed through a macro. That has variables and
    /// labels with the names of those in scope, so `code` only keeps its meaning by hygiene.
    pub fn through_macro(&mut self, code: String, ty: &Ty) -> String {
        // This leaves the seed's own sequence alone, and so the program that is being disguised.
        let mut random = fastrand::Rng::with_seed((code.len() + self.names) as u64);
        if random.u8(..30) > 0 {
            return format!("({code})");
        }
        let names = self.variables.iter().map(|variable| variable.name.as_str());
        let names = Vec::from_iter(
            names.filter(|name| name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())),
        );
        let own = random.choice(names).unwrap_or("a").to_owned();
        let label = random.choice(&self.loops).map_or("outer", String::as_str).to_owned();
        let name = self.name();
        let (rules, arguments) = match random.u8(..5) {
            0 => (
                format!(
                    "($e:expr) => {{{{ let {own} = 3u8; \
                     let kept: {ty} = $e; assert!({own} == 3); kept }}}}"
                ),
                code,
            ),
            1 => (
                format!(
                    "($e:expr) => {{ '{label}: loop {{ \
                     let {own}: {ty} = $e; break '{label} {own}; }} }}"
                ),
                code,
            ),
            2 => (
                format!(
                    "([$first:ident $($rest:ident)*] $e:expr) => \
                     {{{{ let $first: {ty} = $e; $(let $rest = ();)* $first }}}}; \
                     ($head:tt $($tail:tt)*) => {{ {name}!($($tail)*) }}"
                ),
                format!("+= 'x [{own} other] {code}"),
            ),
            3 => (
                format!(
                    "($t:ty, $x:ident, $e:expr) => \
                     {{{{ let $x: $t = $e; let {own} = (); match {own} {{ () => $x }} }}}}"
                ),
                format!("{ty}, {own}, {code}"),
            ),
            _ => (
                "($($t:tt)*) => {{ #[cfg(any())] { missing!() } #[cfg(all())] { ($($t)*) } }}"
                    .to_owned(),
                code,
            ),
        };
        self.items.push(format!("macro_rules! {name} {{ {rules} }}"));
        format!("({name}!({arguments}))")
    }
}
