use warpweft::prelude::*;

fn zeros<T: Default + Copy, const N: usize>() -> [T; N] {
    [T::default(); N]
}

fn apply<T, F: Fn(T) -> T>(value: T, change: F) -> T {
    change(value)
}

#[device]
fn square(x: u32) -> u32 {
    apply(x, |x| x.pow(2))
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = zeros::<u32, 4>()[1];
}

fn main() {}
