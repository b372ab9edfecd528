//! The methods of `Option` and `Result`.

use std::{fmt::Debug, option};

use warpweft_macros::library;

use super::adapters::assemble;

#[library(methods)]
impl<T> OptionMethods for Option<T> {
    fn is_some(&self) -> bool {
        matches!(self, Some(_))
    }

    fn is_none(&self) -> bool {
        matches!(self, None)
    }

    fn is_some_and(self, test: impl FnOnce(T) -> bool) -> bool {
        self.map_or(false, test)
    }

    fn is_none_or(self, test: impl FnOnce(T) -> bool) -> bool {
        self.map_or(true, test)
    }

    fn as_ref(&self) -> Option<&T> {
        if let Some(value) = self { Some(value) } else { None }
    }

    fn as_mut(&mut self) -> Option<&mut T> {
        if let Some(value) = self { Some(value) } else { None }
    }

    fn expect(self, message: &str) -> T {
        if let Some(value) = self { value } else { panic!("{message}") }
    }

    fn unwrap(self) -> T {
        if let Some(value) = self {
            value
        } else {
            panic!("called `Option::unwrap()` on a `None` value")
        }
    }

    fn unwrap_unchecked(self) -> T {
        self.unwrap()
    }

    fn unwrap_or(self, default: T) -> T {
        if let Some(value) = self { value } else { default }
    }

    fn unwrap_or_else<F: FnOnce() -> T>(self, default: F) -> T {
        if let Some(value) = self { value } else { default() }
    }

    fn unwrap_or_default(self) -> T
    where
        T: Default,
    {
        self.unwrap_or_else(|| T::default())
    }

    fn map<U, F: FnOnce(T) -> U>(self, map: F) -> Option<U> {
        Some(map(self?))
    }

    fn inspect<F: FnOnce(&T)>(self, inspect: F) -> Option<T> {
        if let Some(value) = &self {
            inspect(value);
        }
        self
    }

    fn map_or<U, F: FnOnce(T) -> U>(self, default: U, map: F) -> U {
        if let Some(value) = self { map(value) } else { default }
    }

    fn map_or_else<U, D: FnOnce() -> U, F: FnOnce(T) -> U>(self, default: D, map: F) -> U {
        if let Some(value) = self { map(value) } else { default() }
    }

    fn ok_or<E>(self, error: E) -> Result<T, E> {
        if let Some(value) = self { Ok(value) } else { Err(error) }
    }

    fn ok_or_else<E, F: FnOnce() -> E>(self, error: F) -> Result<T, E> {
        if let Some(value) = self { Ok(value) } else { Err(error()) }
    }

    fn and<U>(self, other: Option<U>) -> Option<U> {
        self?;
        other
    }

    fn and_then<U, F: FnOnce(T) -> Option<U>>(self, next: F) -> Option<U> {
        next(self?)
    }

    fn filter<F: FnOnce(&T) -> bool>(self, test: F) -> Option<T> {
        let value = self?;
        if test(&value) { Some(value) } else { None }
    }

    fn or(self, other: Option<T>) -> Option<T> {
        if let Some(value) = self { Some(value) } else { other }
    }

    fn or_else<F: FnOnce() -> Option<T>>(self, other: F) -> Option<T> {
        if let Some(value) = self { Some(value) } else { other() }
    }

    fn xor(self, other: Option<T>) -> Option<T> {
        if self.is_some() == other.is_some() { None } else { self.or(other) }
    }

    fn zip<U>(self, other: Option<U>) -> Option<(T, U)> {
        Some((self?, other?))
    }

    fn take(&mut self) -> Option<T> {
        core::mem::replace(self, None)
    }

    fn take_if<F: FnOnce(&mut T) -> bool>(&mut self, test: F) -> Option<T> {
        if test(self.as_mut()?) { self.take() } else { None }
    }

    fn iter(&self) -> option::Iter<'_, T> {
        assemble((self.as_ref(), 0..self.is_some() as usize))
    }

    fn iter_mut(&mut self) -> option::IterMut<'_, T> {
        assemble((self.as_mut(), 0..self.is_some() as usize))
    }

    fn replace(&mut self, value: T) -> Option<T> {
        core::mem::replace(self, Some(value))
    }

    fn insert(&mut self, value: T) -> &mut T {
        *self = Some(value);
        self.as_mut().unwrap()
    }

    fn get_or_insert(&mut self, value: T) -> &mut T {
        self.get_or_insert_with(|| value)
    }

    fn get_or_insert_with<F: FnOnce() -> T>(&mut self, make: F) -> &mut T {
        if self.is_none() {
            *self = Some(make());
        }
        self.as_mut().unwrap()
    }
}

macro_rules! options_of_references {
    ($($name:ident $ty:ty;)*) => {$(
        #[library(methods)]
        impl<T> $name for Option<$ty> {
            fn copied(self) -> Option<T>
            where
                T: Copy,
            {
                Some(*self?)
            }

            fn cloned(self) -> Option<T>
            where
                T: Clone,
            {
                Some(Clone::clone(&*self?))
            }
        }
    )*};
}

options_of_references!(OptionOfReferenceMethods &T; OptionOfMutMethods &mut T;);

#[library(methods)]
impl<T> NestedOptionMethods for Option<Option<T>> {
    fn flatten(self) -> Option<T> {
        self?
    }
}

#[library(methods)]
impl<T, E> ResultMethods for Result<T, E> {
    fn is_ok(&self) -> bool {
        matches!(self, Ok(_))
    }

    fn is_err(&self) -> bool {
        matches!(self, Err(_))
    }

    fn is_ok_and(self, test: impl FnOnce(T) -> bool) -> bool {
        self.ok().is_some_and(test)
    }

    fn is_err_and(self, test: impl FnOnce(E) -> bool) -> bool {
        self.err().is_some_and(test)
    }

    fn ok(self) -> Option<T> {
        if let Ok(value) = self { Some(value) } else { None }
    }

    fn err(self) -> Option<E> {
        if let Err(error) = self { Some(error) } else { None }
    }

    fn as_ref(&self) -> Result<&T, &E> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(error),
        }
    }

    fn as_mut(&mut self) -> Result<&mut T, &mut E> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(error),
        }
    }

    fn map<U, F: FnOnce(T) -> U>(self, map: F) -> Result<U, E> {
        Ok(map(self?))
    }

    fn map_err<G, F: FnOnce(E) -> G>(self, map: F) -> Result<T, G> {
        self.or_else(|error| Err(map(error)))
    }

    fn map_or<U, F: FnOnce(T) -> U>(self, default: U, map: F) -> U {
        self.ok().map_or(default, map)
    }

    fn map_or_else<U, D: FnOnce(E) -> U, F: FnOnce(T) -> U>(self, default: D, map: F) -> U {
        match self {
            Ok(value) => map(value),
            Err(error) => default(error),
        }
    }

    fn and<U>(self, other: Result<U, E>) -> Result<U, E> {
        self?;
        other
    }

    fn and_then<U, F: FnOnce(T) -> Result<U, E>>(self, next: F) -> Result<U, E> {
        next(self?)
    }

    fn or<G>(self, other: Result<T, G>) -> Result<T, G> {
        self.or_else(|_| other)
    }

    fn or_else<G, F: FnOnce(E) -> Result<T, G>>(self, other: F) -> Result<T, G> {
        self.map_or_else(other, |value| Ok(value))
    }

    fn unwrap_or(self, default: T) -> T {
        self.ok().unwrap_or(default)
    }

    fn unwrap_or_else<F: FnOnce(E) -> T>(self, default: F) -> T {
        self.map_or_else(default, |value| value)
    }

    fn unwrap_or_default(self) -> T
    where
        T: Default,
    {
        self.ok().unwrap_or_default()
    }

    fn expect(self, message: &str) -> T
    where
        E: Debug,
    {
        self.unwrap_or_else(|error| panic!("{message}: {error:?}"))
    }

    fn unwrap(self) -> T
    where
        E: Debug,
    {
        self.expect("called `Result::unwrap()` on an `Err` value")
    }

    fn expect_err(self, message: &str) -> E
    where
        T: Debug,
    {
        self.map_or_else(|error| error, |value| panic!("{message}: {value:?}"))
    }

    fn unwrap_err(self) -> E
    where
        T: Debug,
    {
        self.expect_err("called `Result::unwrap_err()` on an `Ok` value")
    }
}
