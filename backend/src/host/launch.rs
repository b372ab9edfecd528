//! A kernel with its arguments, and their way to the device.

use std::{borrow::Cow, marker::PhantomData, mem::MaybeUninit, ops::Range, sync::Arc};

use warpweft_core::front::{Argument, Function, Sink, probe::DeviceFn};

use super::{Device, DeviceSlice, Error, allocation::Home, grid::CheckedGrid, submit::Submission};
use crate::{
    compile::{Compiled, MAX_PARAMETER_BYTES},
    executor::{Command, Executor, Launcher},
};

mod sealed {
    use super::{Function, Parameters};

    pub trait Call {
        const FUNCTION: fn() -> Function;

        fn pass(self, parameters: &mut Parameters);
    }

    pub trait Instance<A> {
        fn function(self) -> fn() -> Function;
    }
}

/// A kernel with its arguments, which calling a `#[kernel]` function gives.
#[must_use = "a kernel only runs when it is passed to `Device::launch`"]
pub trait KernelCall: sealed::Call {}

struct Call<K, F>(PhantomData<K>, F);

impl<K: DeviceFn, F: FnOnce(&mut Parameters)> sealed::Call for Call<K, F> {
    const FUNCTION: fn() -> Function = K::function;

    fn pass(self, parameters: &mut Parameters) {
        self.1(parameters);
    }
}

impl<K: DeviceFn, F: FnOnce(&mut Parameters)> KernelCall for Call<K, F> {}

/// What a launcher returns. `arguments` passes one argument for each of the kernel's parameters.
#[doc(hidden)]
pub fn kernel_call(
    kernel: impl Fn() -> Function + Copy,
    arguments: impl FnOnce(&mut Parameters),
) -> impl KernelCall {
    fn typed<K, F>(_: K, arguments: F) -> Call<K, F> {
        Call(PhantomData, arguments)
    }
    typed(kernel, arguments)
}

/// An instance of a `#[kernel]` function with no arguments, such as `saxpy::<f32>`.
///
/// Where that cannot name it, as with an `impl Trait` parameter or more than 16 parameters, write a
/// closure that calls it: `|op: Sum, x, y| reduce(op, x, y)`. The closure is never run.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a `#[kernel]` function")]
pub trait Kernel<Arguments>: sealed::Instance<Arguments> {}

impl<A, K: sealed::Instance<A>> Kernel<A> for K {}

macro_rules! instances {
    ($($first:ident $($rest:ident)*)?) => {
        impl<K, Call: KernelCall $(, $first $(, $rest)*)?> sealed::Instance<($($first, $($rest),*)?)> for K
        where
            K: FnOnce($($first, $($rest),*)?) -> Call,
        {
            fn function(self) -> fn() -> Function {
                Call::FUNCTION
            }
        }
        $(instances!($($rest)*);)?
    };
}

instances!(A B C D E F G H I J L M N O P Q);

/// Lays out a launch's arguments.
#[doc(hidden)]
pub struct Parameters<'a> {
    /// Notes a range of addresses that the kernel reads and perhaps writes, and gives the one to
    /// pass.
    touch: &'a mut dyn FnMut(&Home, Range<u64>, bool) -> u64,
    /// The offset and size of each parameter that is still to come, unless nothing is launched.
    layout: Option<std::slice::Iter<'a, (usize, usize)>>,
    bytes: &'a mut [u8],
}

impl Parameters<'_> {
    pub fn value<T: Argument>(&mut self, value: &T) {
        value.to_words(self);
    }

    pub fn slice<T>(&mut self, slice: &DeviceSlice<T>, writes: bool) {
        self.address(&slice.home, slice.addresses(), writes);
        self.word(slice.len() as u64);
    }

    pub(super) fn address(&mut self, home: &Home, range: Range<u64>, writes: bool) {
        let address = (self.touch)(home, range, writes);
        self.word(address);
    }

    /// Notes the memory that `arguments` reach, as a launch would.
    pub(super) fn touch_only(
        device: &Device,
        arguments: impl FnOnce(&mut Parameters),
    ) -> Result<(), Error> {
        let (mut submission, mut failure) = (device.submission()?, None);
        let touch = &mut |home: &Home, range, writes| {
            submission
                .touch(home, range, writes)
                .map_err(|error| failure = Some(error))
                .unwrap_or(0)
        };
        arguments(&mut Parameters { touch, layout: None, bytes: &mut [] });
        failure.map_or(Ok(()), Err)
    }
}

impl Sink for Parameters<'_> {
    fn word(&mut self, bits: u64) {
        let Some(layout) = &mut self.layout else { return };
        let &(offset, size) = layout.next().expect("a kernel has a parameter for each word");
        self.bytes[offset..offset + size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    fn text(&mut self, _: &str) {
        unreachable!("`&str` is not an `Argument`")
    }
}

/// A kernel that is loaded on a device.
pub(super) struct Loaded {
    pub compiled: Arc<Compiled>,
    pub launcher: Arc<dyn Launcher>,
    layout: Vec<(usize, usize)>,
    parameter_bytes: usize,
}

impl Loaded {
    pub fn new(executor: &dyn Executor, compiled: Compiled) -> Result<Self, Error> {
        let compiled = Arc::new(compiled);
        let resources = &compiled.listing.resources;
        let (offsets, parameter_bytes) = resources.parameter_layout();
        let layout = offsets
            .iter()
            .zip(&resources.parameters)
            .map(|(&at, &size)| (at as usize, size as usize));
        let (layout, launcher) = (layout.collect(), executor.load(&compiled)?);
        Ok(Self { compiled, launcher, layout, parameter_bytes: parameter_bytes as usize })
    }

    /// All that a block of `grid` has, if the device allows it.
    pub fn shared_bytes(&self, device: &Device, grid: CheckedGrid) -> Result<u32, Error> {
        let bytes =
            u128::from(self.compiled.listing.resources.shared.size) + grid.shared_bytes as u128;
        Error::limit(
            "bytes of shared memory in a block",
            bytes,
            device.properties().shared_bytes_per_block as u64,
        )
        .map(|()| bytes as u32)
    }

    /// Enqueues the kernel. `mailbox` is the address and tag that it reports with.
    pub fn launch(
        &self,
        device: &Device,
        submission: &mut Submission,
        grid: CheckedGrid,
        mailbox: [u64; 2],
        arguments: impl FnOnce(&mut Parameters),
    ) -> Result<(), Error> {
        let (shared_bytes, mut failure) = (self.shared_bytes(device, grid)?, None);
        let mut storage = [MaybeUninit::uninit(); MAX_PARAMETER_BYTES];
        let bytes = storage[..self.parameter_bytes]
            .write_copy_of_slice(&[0; MAX_PARAMETER_BYTES][..self.parameter_bytes]);
        let touch = &mut |home: &Home, range, writes| {
            let touched = match home.device.is(device) {
                true => submission.touch(home, range, writes),
                false => Err(Error::ForeignBuffer { kernel: self.compiled.listing.name.clone() }),
            };
            touched.map_err(|error| failure = Some(error)).unwrap_or(0)
        };
        let mut parameters = Parameters { touch, layout: Some(self.layout.iter()), bytes };
        arguments(&mut parameters);
        if !self.compiled.sites.is_empty() {
            parameters.value(&mailbox);
        }
        assert!(
            parameters.layout.is_some_and(|rest| rest.len() == 0),
            "a kernel has a word for each parameter"
        );
        failure.map_or(Ok(()), Err)?;
        let (kernel, parameters) = (Cow::Borrowed(&self.launcher), Cow::Borrowed(&*bytes));
        submission.run(Command::Launch { kernel, blocks: grid.blocks, shared_bytes, parameters })
    }
}
