use warpweft::prelude::*;

#[device]
mod library {
    fn digits(x: u32) -> Vec<u32> {
        vec![x % 10, x / 10]
    }

    pub fn last_digit(x: u32) -> u32 {
        digits(x)[0]
    }

    pub fn call(x: u32) -> u32 {
        let double: &dyn Fn(u32) -> u32 = &|x| x * 2;
        double(x)
    }

    static mut COUNT: u32 = 0;

    pub fn count() -> u32 {
        unsafe { COUNT.min(1) }
    }

    union Bits {
        float: f32,
        word: u32,
    }

    pub fn bits(float: f32) -> u32 {
        unsafe { Bits { float }.word }
    }

    #[host]
    pub fn marked() -> u32 {
        1
    }

    mod twice {}

    pub fn twice(x: u32) -> u32 {
        x * 2
    }

    pub fn four_times(x: u32) -> u32 {
        twice(twice(x))
    }
}

#[kernel]
fn k(out: &mut [u32]) {
    out[0] = library::last_digit(1);
    out[1] = library::call(1);
    out[2] = library::count();
    out[3] = library::bits(1.0);
    out[4] = library::marked();
    out[5] = library::four_times(1);
}

fn main() {}
