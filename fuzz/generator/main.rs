//! Writes one random program for each seed in `WARPWEFT_SEEDS`, which is a range such as `0..200`.
//!
//! This is differential testing: `tests/random` runs each program as a kernel and on the host, and
//! compares the results. Generation is directed by types, and tracks what is borrowed, so that
//! rustc accepts every program. A seed's program depends on the order of the calls to `random`.

mod borrows;
mod control;
mod enums;
mod expressions;
mod indirection;
mod iterators;
mod macros;
mod statements;
mod types;

use std::{env, error::Error, fs, path::Path};

use types::Ty;

/// What the borrows in force allow to be done with a variable.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Access {
    None,
    Read,
    Write,
}

#[derive(Clone)]
enum Kind {
    Plain,
    /// What a reference points to. `moves` point it elsewhere, and `reborrow` lends it to a
    /// closure.
    Pointer {
        moves: Vec<String>,
        is_mutable: bool,
        reborrow: Option<String>,
    },
    /// What a reference points to, while the reference itself must be left alone.
    Pinned,
    /// A closure that takes a `u32`, and returns the variable's type.
    Closure,
}

/// A place that has a name here: a variable, one of its fields, or what a reference points to.
#[derive(Clone)]
struct Variable {
    name: String,
    ty: Ty,
    access: Access,
    kind: Kind,
}

impl Variable {
    fn new(name: &str, ty: &Ty, access: Access) -> Self {
        Self { name: name.into(), ty: ty.clone(), access, kind: Kind::Plain }
    }

    /// Allows at most `access`, because something else has borrowed this.
    fn restrict(&mut self, access: Access) {
        if access < self.access {
            self.access = access;
        }
        if let Kind::Pointer { .. } = self.kind {
            self.kind = Kind::Pinned;
        }
    }
}

/// A function of the program's, which takes an `input` and a `u32`.
#[derive(Clone)]
struct Function {
    name: String,
    input: Ty,
    output: Ty,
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
    /// The functions that can be called here.
    functions: Vec<Function>,
    /// The declarations of the program's own types.
    items: Vec<String>,
    /// How many names have been made.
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
        let outside = self.variables.len();
        let depth = self.depth;
        self.depth = depth.saturating_sub(1);
        for &(name, ty) in bindings {
            self.variables.push(Variable::new(name, ty, Access::Read));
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
        let loops = std::mem::take(&mut self.loops);
        let output = self.output.take();
        let code = write(self);
        self.loops = loops;
        self.output = output;
        code
    }

    fn helper(&mut self) -> String {
        let name = self.name();
        let input = self.ty(1);
        let output = self.ty(1);
        let output = match self.random.u8(..3) {
            0 => Ty::Option(output.into()),
            1 => Ty::Result(output.into()),
            _ => output,
        };
        self.output = Some(output.clone());
        let body = self.nested(&[("x", &input), ("a", &Ty::U32)], |g| g.block(&output));
        let code = format!("fn {name}(x: {input}, a: u32) -> {output} {body}");
        self.functions.push(Function { name, input, output });
        code
    }

    fn program(&mut self) -> String {
        let table = Ty::Array(Ty::Tagged(Ty::U32.into()).into(), 3);
        self.variables.push(Variable::new("TABLE", &table, Access::Read));
        let helper = self.helper();
        self.output = Some(Ty::U64);
        let body = self.nested(&[("a", &Ty::U32), ("b", &Ty::U32)], |g| {
            let mut lines = vec!["let mut trace = 0u64;".to_owned()];
            g.variables.push(Variable::new("trace", &Ty::U64, Access::Write));
            lines.extend((0..3).map(|_| g.declaration()));
            lines.push(g.nested(&[], |g| format!("{{ {} }}", g.reference())));
            lines.extend((0..3).map(|_| g.statement()));
            let digests = g.variables.iter().map(|variable| format!(".mix({})", variable.name));
            format!("{}\n0u64{}", lines.join("\n"), digests.collect::<String>())
        });
        let items = self.items.join("\n");
        // The oracle wants an input that does not panic.
        format!(
            "use crate::support::*;\n{items}\n{helper}\n\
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
            items: Vec::new(),
            names: 0,
            depth: 4,
        };
        let program = generator.program();
        let host = program.replace("#[unroll]", "");
        format!("same_as_host! {{ seed_{seed}, {{\n{host}\n}}, {{\n{program}\n}} }}\n")
    });
    let path = Path::new(&env::var("OUT_DIR")?).join("programs.rs");
    Ok(fs::write(path, programs.collect::<String>())?)
}
