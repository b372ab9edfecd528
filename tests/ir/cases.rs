//! Cuts the `.ir` files into kernels.

use std::{
    fs,
    path::{Path, PathBuf},
};

use warpweft::{
    CompileError, Error,
    ir::{base::Context, *},
};

/// A path in the repository.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// The files in and below `folder` with this extension, in order.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
    paths.sort();
    let below = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    paths
        .into_iter()
        .flat_map(below)
        .filter(|path| path.extension() == Some(extension.as_ref()))
        .collect()
}

/// The card that has every op.
pub fn card() -> Card {
    "sm_90".parse().unwrap()
}

/// One valid kernel of a file.
pub struct Case {
    pub file: String,
    /// The file with its other kernels and its wrong lines blanked, so that line numbers hold.
    pub text: String,
    pub passes: Vec<NamedPass>,
    pub is_marked_unchanged: bool,
    pub mistakes: Vec<Mistake>,
}

/// A case with one line that ends in `// error: ..`, in place of the last sound line above it.
pub struct Mistake {
    pub text: String,
    pub line: u32,
    pub message: String,
}

impl Case {
    pub fn all_in(folder: &str) -> Vec<Self> {
        files(&path(folder), "ir").iter().flat_map(|file| Self::read(file)).collect()
    }

    pub fn read(file: &Path) -> Vec<Self> {
        let text = fs::read_to_string(file).unwrap();
        let (lines, file) = (Vec::from_iter(text.lines()), file.display().to_string());
        let error = |n: usize| lines[n].split_once("// error: ").map(|(_, message)| message);
        let version = lines.iter().position(|line| line.starts_with("warpweft.ir")).unwrap();
        let is_start = |&n: &usize| lines[n].starts_with("gpu.kernel") && error(n).is_none();
        let case = |start: usize| {
            let end = (start..lines.len()).find(|&n| lines[n] == "}").expect(&file);
            let is_sound =
                |n: usize| n == version || (start <= n && n <= end && error(n).is_none());
            let only = |keep: &dyn Fn(usize) -> bool| -> String {
                (0..=end).map(|n| format!("{}\n", if keep(n) { lines[n] } else { "" })).collect()
            };
            let mistake = |wrong: usize| {
                let replaced = (0..wrong).rfind(|&n| is_sound(n))?;
                Some(Mistake {
                    message: error(wrong)?.to_owned(),
                    text: only(&|n| n == wrong || (is_sound(n) && n != replaced)),
                    line: wrong as u32 + 1,
                })
            };
            let names =
                lines[..start].iter().rev().find_map(|line| line.strip_prefix("// passes: "));
            let names = names.into_iter().flat_map(|names| names.split(", "));
            Self {
                file: file.clone(),
                text: only(&is_sound),
                passes: names.map(|name| NamedPass::find(name).expect(name)).collect(),
                is_marked_unchanged: lines[start].ends_with("// unchanged"),
                mistakes: (start..end).filter_map(mistake).collect(),
            }
        };
        let cases = Vec::from_iter((0..lines.len()).filter(is_start).map(case));
        assert!(!cases.is_empty(), "{file} has no kernel");
        cases
    }

    pub fn parse(&self, ctx: &mut Context) -> KernelOp {
        parse_kernel(ctx, &self.file, &self.text).unwrap_or_else(|error| panic!("{error}"))
    }

    /// What the case's passes make of `text`.
    pub fn run(&self, text: &str) -> Result<String, Error> {
        let ctx = &mut Context::new();
        let kernel = parse_kernel(ctx, &self.file, text)?;
        self.passes.iter().try_for_each(|pass| pass.run(ctx, kernel, card()))?;
        Ok(print_kernel(ctx, kernel))
    }

    /// The error that `mistake` gets from the reader, the verifier or the case's passes.
    pub fn refusal(&self, mistake: &Mistake) -> Option<CompileError> {
        match self.run(&mistake.text) {
            Err(Error::Compile(error)) => Some(error),
            _ => None,
        }
    }
}

#[test]
fn each_mistake_gets_its_error_on_its_line() {
    let mut wrong = Vec::new();
    for case in Case::all_in("tests/ir") {
        case.parse(&mut Context::new());
        for mistake @ Mistake { line, message, .. } in &case.mistakes {
            let error = case.refusal(mistake);
            if !error.as_ref().is_some_and(|error| {
                error.message().contains(message) && error.locations()[0].line == *line
            }) {
                let error = error.map_or("no such error".to_owned(), |error| error.to_string());
                wrong
                    .push(format!("{}:{line} should get: {message}\nbut gets: {error}", case.file));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
