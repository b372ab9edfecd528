use warpweft::prelude::*;

#[kernel]
fn k(out: &mut [u32]) {
    macro_rules! deeper {
        ($x:expr) => {
            1 + deeper!($x)
        };
    }
    out[0] = deeper!(1);
}

fn main() {}
