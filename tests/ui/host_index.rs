use warpweft::prelude::*;

#[device]
struct S(u32);

impl std::ops::Index<usize> for S {
    type Output = u32;

    fn index(&self, _: usize) -> &u32 {
        &self.0
    }
}

#[device]
struct Span(usize, usize);

impl std::ops::Index<Span> for [u32] {
    type Output = [u32];

    fn index(&self, span: Span) -> &[u32] {
        &self[span.0..=span.1]
    }
}

#[device]
fn middle(words: &[u32]) -> &[u32] {
    &words[Span(1, 2)]
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = S(1)[0];
}

fn main() {}
