//! `#[device(remote = ..)]`, whose items stand in for those of code that has no `#[device]`.

use warpweft::prelude::*;

/// This is as another crate would be.
mod plain {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Vec2<T> {
        pub x: T,
        pub y: T,
    }

    impl Vec2<f32> {
        pub fn dot(self, other: Self) -> f32 {
            self.x * other.x + self.y * other.y
        }

        pub fn larger(&self, _: &Turn) -> &f32 {
            if self.x > self.y { &self.x } else { &self.y }
        }
    }

    impl std::ops::Neg for Vec2<f32> {
        type Output = Self;

        fn neg(self) -> Self {
            Self { x: -self.x, y: -self.y }
        }
    }

    #[derive(Debug, PartialEq)]
    pub enum Turn {
        Left = 3,
        Right,
    }

    #[derive(Debug, PartialEq)]
    pub struct Path(pub [Vec2<f32>; 2], pub Option<Turn>);

    pub trait Source {
        fn next_word(&mut self) -> u32;
    }

    pub fn draw<S: Source>(source: &mut S) -> f32 {
        (source.next_word() >> 8) as f32
    }
}

#[device(remote = plain)]
mod stand_in {
    #[derive(Clone, Copy)]
    pub struct Vec2<T> {
        pub x: T,
        pub y: T,
    }

    impl Vec2<f32> {
        pub fn dot(self, other: Self) -> f32 {
            self.x * other.x + self.y * other.y
        }

        pub fn larger(&self, _: &Turn) -> &f32 {
            if self.x > self.y { &self.x } else { &self.y }
        }
    }

    impl std::ops::Neg for Vec2<f32> {
        type Output = Self;

        fn neg(self) -> Self::Output {
            Self { x: -self.x, y: -self.y }
        }
    }

    pub enum Turn {
        Left = 3,
        Right,
    }

    pub struct Path(pub [Vec2<f32>; 2], pub Option<Turn>);

    pub trait Source {
        fn next_word(&mut self) -> u32;
    }

    pub fn draw<S: Source>(source: &mut S) -> f32 {
        top_bits(source.next_word()) as f32
    }

    /// A private item is a helper, and has no real one.
    fn top_bits(word: u32) -> u32 {
        word >> 8
    }
}

#[device]
struct Counter(u32);

#[device(remote = plain::Source)]
impl stand_in::Source for Counter {
    fn next_word(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(747_796_405).wrapping_add(1);
        self.0
    }
}

#[test]
fn a_kernel_gives_what_the_real_items_do() {
    #[kernel]
    fn measure(path: stand_in::Path, out: &mut [f32]) {
        let stand_in::Path([from, to], turn) = path;
        let turn = turn.unwrap();
        out[0] = from.dot(-to) + to.larger(&turn) + turn as u32 as f32;
        out[1] = stand_in::draw(&mut Counter(7));
    }

    let from = plain::Vec2 { x: 1.5, y: -2.0 };
    let to = plain::Vec2 { x: 0.25, y: 8.0 };
    let path = || plain::Path([from, to], Some(plain::Turn::Right));
    let gpu = crate::gpu();
    let mut out = gpu.zeros(2).unwrap();
    gpu.launch(Grid::new(1, 1), measure(path().into(), &mut out)).unwrap();
    let first = from.dot(-to) + to.larger(&plain::Turn::Left) + plain::Turn::Right as u32 as f32;
    assert_eq!(out.to_vec().unwrap(), [first, plain::draw(&mut Counter(7))]);
    assert_eq!(plain::Path::from(stand_in::Path::from(path())), path());
}
