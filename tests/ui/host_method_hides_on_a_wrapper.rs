use warpweft::prelude::*;

#[device]
#[derive(Clone)]
struct Aligned<T>(T);

#[device]
impl<T> std::ops::Deref for Aligned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Default> Aligned<T> {
    fn clone(&self) -> Self {
        Self(T::default())
    }
}

fn main() {}
