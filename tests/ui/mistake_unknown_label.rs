use warpweft::prelude::*;

#[kernel]
fn k() {
    loop {
        break 'outer;
    }
}

fn main() {}
