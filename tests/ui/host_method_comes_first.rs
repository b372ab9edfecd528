// In each, lookup finds one method for the host before it reaches the one that has a twin.

use warpweft::prelude::*;

#[device]
#[derive(Clone, Copy)]
struct Level(u32);

#[device]
impl Level {
    fn get(&self) -> u32 {
        self.0
    }

    fn add(&self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    fn to_owned(&mut self) -> Self {
        Self(std::mem::take(&mut self.0))
    }
}

impl std::ops::Add for Level {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

trait Halved {
    fn get(self) -> u32;
}

impl Halved for Level {
    fn get(self) -> u32 {
        self.0 / 2
    }
}

#[device]
fn host_trait(level: Level) -> u32 {
    level.get()
}

#[device]
#[allow(unused_mut)]
fn prelude_trait(mut level: Level) -> Level {
    level.to_owned()
}

#[device]
fn imported_operator(level: Level) -> Level {
    use std::ops::Add;
    level.add(level)
}

trait Packed {
    fn len(&self) -> usize;
}

impl Packed for [u32; 2] {
    fn len(&self) -> usize {
        8
    }
}

#[device]
fn before_unsizing(pair: &mut [u32; 2]) -> usize {
    pair.len()
}

#[device]
trait Soft {
    fn abs(&self) -> f32;
}

#[device]
impl Soft for f32 {
    fn abs(&self) -> f32 {
        *self * *self
    }
}

#[device]
fn through_two_references(x: &mut &f32) -> f32 {
    x.abs()
}

#[device]
trait Scale {
    fn scaled(&self, by: u32) -> u32 {
        by
    }
}

#[device]
impl<T: Copy> Scale for T {}

impl Level {
    fn scaled(self, by: u32) -> u32 {
        self.0 * by
    }
}

#[device]
fn inherent(level: Level) -> u32 {
    level.scaled(2)
}

mod without_the_prelude {
    #[warpweft::device]
    trait Special {
        fn to_f32(&self) -> f32;
    }

    #[warpweft::device]
    impl Special for f32 {
        fn to_f32(&self) -> f32 {
            *self
        }
    }

    trait Rounded {
        fn to_f64(self) -> f64;
    }

    impl Rounded for f32 {
        fn to_f64(self) -> f64 {
            self.round().into()
        }
    }

    #[warpweft::device]
    fn names_of_float(x: f32) -> f64 {
        x.to_f32().to_f64()
    }
}

// `Integer` has a `to_i64` too, and is not in scope here.
#[device]
mod cents {
    pub trait Cents {
        fn to_i64(&self) -> i64;
    }

    impl Cents for u32 {
        fn to_i64(&self) -> i64 {
            *self as i64 * 100
        }
    }

    pub fn cents(whole: u32) -> i64 {
        whole.to_i64()
    }
}

fn main() {}
