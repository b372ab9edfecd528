use warpweft::{Inputs, prelude::*};

#[device]
fn past_the_end<I: Inputs>(inputs: I) -> I::Item {
    inputs.load::<1>(usize::MAX, true)[0]
}

fn main() {}
