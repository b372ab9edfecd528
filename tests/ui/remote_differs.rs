use warpweft::prelude::*;

#[allow(dead_code)]
mod real {
    pub struct Point {
        pub x: f32,
        pub y: f32,
    }

    pub struct Count(pub u64);

    pub enum Turn {
        Left = 1,
    }

    impl Count {
        pub fn get(&self) -> u64 {
            self.0
        }
    }

    pub fn half(x: f64) -> f64 {
        x / 2.0
    }
}

#[device(remote = real)]
mod stand_in {
    pub struct Point {
        pub x: f32,
    }

    pub struct Count(pub u32);

    pub enum Turn {
        Left,
    }

    impl Count {
        pub fn get(&self) -> u32 {
            self.0
        }
    }

    pub fn half(x: f32) -> f64 {
        x as f64 / 2.0
    }

    pub fn third(x: f64) -> f64 {
        x / 3.0
    }
}

fn main() {}
