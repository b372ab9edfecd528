use warpweft::prelude::*;

#[device]
mod library {
    pub struct Guard {
        pub id: u32,
    }

    impl Drop for Guard {
        fn drop(&mut self) {}
    }
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = library::Guard { id: 1 }.id;
}

fn main() {}
