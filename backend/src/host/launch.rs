//! A kernel with its arguments, and their way to the device.

use std::{marker::PhantomData, mem::MaybeUninit, sync::Arc};

use warpweft_core::front::{Argument, Function, Sink, probe::DeviceFn};

use super::{Device, DeviceSlice, Error, buffer::Home, callers::Caller, grid::CheckedGrid};
use crate::{
    compile::{Compiled, MAX_PARAMETER_BYTES},
    executor::{Executor, Launcher},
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
    device: &'a Device,
    caller: Caller,
    /// The offset and size of each parameter that is still to come.
    layout: std::slice::Iter<'a, (usize, usize)>,
    bytes: &'a mut [u8],
    has_foreign_buffer: bool,
}

impl Parameters<'_> {
    pub fn value<T: Argument>(&mut self, value: &T) {
        value.to_words(self);
    }

    pub fn slice<T>(&mut self, slice: &DeviceSlice<T>, writes: bool) {
        self.address(&slice.home, slice.address, writes);
        self.word(slice.len() as u64);
    }

    pub(super) fn address(&mut self, home: &Home, address: u64, writes: bool) {
        self.has_foreign_buffer |= !home.use_on(self.device, self.caller, writes);
        self.word(address);
    }
}

impl Sink for Parameters<'_> {
    fn word(&mut self, bits: u64) {
        let &(offset, size) = self.layout.next().expect("a kernel has a parameter for each word");
        self.bytes[offset..offset + size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    fn text(&mut self, _: &str) {
        unreachable!("`&str` is not an `Argument`")
    }
}

/// A kernel that is loaded on a device.
pub(super) struct Loaded {
    pub compiled: Arc<Compiled>,
    launcher: Box<dyn Launcher>,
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

    /// Enqueues the kernel. `mailbox` is the address and tag that it reports with.
    pub fn launch(
        &self,
        (device, caller): (&Device, Caller),
        grid: CheckedGrid,
        mailbox: [u64; 2],
        arguments: impl FnOnce(&mut Parameters),
    ) -> Result<(), Error> {
        let shared_bytes =
            u128::from(self.compiled.listing.resources.shared.size) + grid.shared_bytes as u128;
        let most = device.executor().properties().shared_bytes_per_block;
        Error::limit("bytes of shared memory in a block", shared_bytes, most)?;
        let mut storage = [MaybeUninit::uninit(); MAX_PARAMETER_BYTES];
        let bytes = storage[..self.parameter_bytes]
            .write_copy_of_slice(&[0; MAX_PARAMETER_BYTES][..self.parameter_bytes]);
        let mut parameters = Parameters {
            device,
            caller,
            layout: self.layout.iter(),
            bytes,
            has_foreign_buffer: false,
        };
        arguments(&mut parameters);
        if !self.compiled.sites.is_empty() {
            parameters.value(&mailbox);
        }
        assert!(parameters.layout.next().is_none(), "a kernel has a word for each parameter");
        if parameters.has_foreign_buffer {
            return Err(Error::ForeignBuffer { kernel: self.compiled.listing.name.clone() });
        }
        self.launcher.launch(grid.blocks, shared_bytes as u32, parameters.bytes)
    }
}
