//! Writes one random program for each seed in `WARPWEFT_SEEDS`, which is a range such as `0..200`.

mod expressions;
mod statements;
mod types;

use std::{env, error::Error, fs, path::Path};

use types::Ty;

struct Variable {
    name: String,
    ty: Ty,
    is_mutable: bool,
}

/// Writes code that is sure to compile and to end. Every type is `Copy`, so only borrows need care.
struct Generator {
    random: fastrand::Rng,
    variables: Vec<Variable>,
    /// How many of the variables may be borrowed here, and so must not be changed.
    borrowed: usize,
    /// The labels that `break` and `continue` can reach.
    loops: Vec<String>,
    /// What `return` takes, if it can be used here.
    output: Option<Ty>,
    /// Each function so far, with its input and output.
    functions: Vec<(String, Ty, Ty)>,
    names: usize,
    /// How much further constructs can nest.
    depth: u32,
}

impl Generator {
    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())].clone()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    /// Runs `write` one level deeper, with `bindings` in scope.
    fn nested(
        &mut self,
        bindings: &[(&str, &Ty)],
        write: impl FnOnce(&mut Self) -> String,
    ) -> String {
        let (outside, depth) = (self.variables.len(), self.depth);
        self.depth = depth.saturating_sub(1);
        for &(name, ty) in bindings {
            self.variables.push(Variable { name: name.into(), ty: ty.clone(), is_mutable: false });
        }
        let code = write(self);
        self.variables.truncate(outside);
        self.depth = depth;
        code
    }

    /// Runs `write` for a place where any variable may be borrowed.
    fn borrowing(&mut self, write: impl FnOnce(&mut Self) -> String) -> String {
        let before = std::mem::replace(&mut self.borrowed, self.variables.len());
        let code = write(self);
        self.borrowed = before;
        code
    }

    /// Runs `write` for a closure's body, which control cannot leave.
    fn enclosed(&mut self, write: impl FnOnce(&mut Self) -> String) -> String {
        let before = (std::mem::take(&mut self.loops), self.output.take());
        let code = write(self);
        (self.loops, self.output) = before;
        code
    }

    fn helper(&mut self) -> String {
        let (name, input, output) = (self.name(), self.ty(1), self.ty(1));
        let output = if self.random.bool() { Ty::Option(output.into()) } else { output };
        self.output = Some(output.clone());
        let body = self.nested(&[("x", &input), ("a", &Ty::U32)], |g| g.block(&output));
        let code = format!("fn {name}(x: {input}, a: u32) -> {output} {body}");
        self.functions.push((name, input, output));
        code
    }

    fn program(&mut self) -> String {
        let helper = self.helper();
        self.output = Some(Ty::U64);
        let body = self.nested(&[("a", &Ty::U32), ("b", &Ty::U32)], |g| {
            let mut lines = Vec::from_iter((0..3).map(|_| g.declaration()));
            lines.extend((0..5).map(|_| g.statement()));
            let digests = g.variables.iter().map(|variable| format!(".mix({})", variable.name));
            format!("{}\n0u64{}", lines.join("\n"), digests.collect::<String>())
        });
        // The oracle wants an input that does not panic.
        format!(
            "use crate::support::*;\n{helper}\n\
             pub fn run(a: u32, b: u32) -> u64 {{\nif a | b == 0 {{ return 0; }}\n{body}\n}}"
        )
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=WARPWEFT_SEEDS");
    let seeds = env::var_os("WARPWEFT_SEEDS").unwrap_or("0..200".into());
    let range = seeds.to_str().and_then(|seeds| seeds.split_once(".."));
    let (first, end) = range.ok_or("WARPWEFT_SEEDS must be a range such as 0..200")?;
    let programs = (first.parse()?..end.parse()?).map(|seed| {
        let mut generator = Generator {
            random: fastrand::Rng::with_seed(seed),
            variables: Vec::new(),
            borrowed: 0,
            loops: Vec::new(),
            output: None,
            functions: Vec::new(),
            names: 0,
            depth: 4,
        };
        format!("same_as_host! {{ mod seed_{seed} {{\n{}\n}} }}\n", generator.program())
    });
    let path = Path::new(&env::var("OUT_DIR")?).join("programs.rs");
    Ok(fs::write(path, programs.collect::<String>())?)
}
