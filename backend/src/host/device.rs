//! A GPU or the simulator, behind one type.

use std::{
    fmt,
    sync::{Arc, Once, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use bytemuck::Pod;
use pliron::pass::Pass;
use warpweft_core::{
    front::Function,
    ir::{KernelShape, base::HMap},
};

use super::{
    Buffer, Error, Grid, KernelCall, Parameters,
    callers::{Caller, Callers},
    embedded::{self, EmbeddedKernels, Entry},
    grid::CheckedGrid,
    launch::Loaded,
    reports::Mailboxes,
};
use crate::{
    compile::Compiled,
    cuda::Gpu,
    executor::Executor,
    mailbox,
    simulator::{Simulation, Simulator},
    target::{Target, UnknownTarget},
    user_passes::UserPasses,
};

/// The card that the simulator stands for unless it is told otherwise.
const SIMULATED_CARD: &str = "sm_90";

/// Where kernels run: a GPU, or the simulator.
///
/// Work happens in the order that it was asked for. A clone is the same device, with the same queue.
#[derive(Clone)]
pub struct Device(Arc<Shared>, UserPasses);

struct Shared {
    /// A launch holds this for reading, so that holding it for writing keeps the queue empty.
    kernels: RwLock<Kernels>,
    executor: Box<dyn Executor>,
    mailboxes: Mailboxes,
    callers: Callers,
}

/// The address of the code that builds a kernel, its shape, and the passes that were added. Two instances
/// share an address only if the linker found their code to be the same.
type Key = (usize, KernelShape, u64);

#[derive(Default)]
struct Kernels {
    loaded: Vec<Loaded>,
    positions: HMap<Key, usize>,
    may_print: bool,
    embedded: Vec<Entry<'static>>,
    compilations: usize,
}

impl Drop for Shared {
    fn drop(&mut self) {
        // No one is left to return this to, and a fault must not pass unseen.
        let failure = self.wait().err();
        for error in self.callers.take_all().into_iter().map(Error::from).chain(failure) {
            eprintln!("warpweft: a device was dropped before anyone waited for this: {error}");
        }
        self.executor.free(self.mailboxes.0);
    }
}

impl Shared {
    fn kernels(&self) -> RwLockReadGuard<'_, Kernels> {
        self.kernels.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn kernels_mut(&self) -> RwLockWriteGuard<'_, Kernels> {
        self.kernels.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for all work, prints what it printed, and files its faults.
    fn wait(&self) -> Result<(), Error> {
        let executor = &*self.executor;
        let recorded = || self.callers.mailboxes_in_use().filter(|&at| executor.has_record(at));
        let finished = executor.synchronize();
        // Under the lock, no other thread is between taking a record and filing it.
        let kernels = self.kernels();
        if !kernels.may_print && recorded().next().is_none() {
            return finished;
        }
        drop(kernels);
        let kernels = self.kernels_mut();
        let finished = executor.synchronize();
        for mailbox in recorded() {
            if let Some(fault) = Mailboxes::take_fault(executor, mailbox, &kernels.loaded) {
                self.callers.file(mailbox, fault.ending_cuda(finished.is_err()));
            }
            if finished.is_ok() {
                self.mailboxes.reopen(executor, mailbox)?;
            }
        }
        finished.and_then(|()| self.mailboxes.print_queue(executor, &kernels.loaded))
    }

    /// Loads a kernel, and gives its position.
    fn load(&self, kernels: &mut Kernels, compiled: Compiled) -> Result<usize, Error> {
        kernels.may_print |= compiled.sites.iter().any(|site| site.prints);
        kernels.loaded.push(Loaded::new(&*self.executor, compiled)?);
        Ok(kernels.loaded.len() - 1)
    }
}

impl Device {
    fn new(executor: impl Executor + 'static) -> Result<Self, Error> {
        let (mailboxes, callers) = (Mailboxes::new(&executor)?, Callers::new());
        let shared =
            Shared { kernels: RwLock::default(), executor: Box::new(executor), mailboxes, callers };
        Ok(Self(Arc::new(shared), UserPasses::default()))
    }

    /// The GPU with this number, counting from 0. It must be sm_80 or later.
    pub fn cuda(ordinal: usize) -> Result<Self, Error> {
        Self::new(Gpu::open(ordinal, None)?)
    }

    /// A simulator on the CPU, which stands for an sm_90 card.
    pub fn simulator() -> Self {
        Self::simulator_with(Simulation::default())
    }

    /// The same with other settings.
    pub fn simulator_with(settings: Simulation) -> Self {
        let simulator = SIMULATED_CARD.parse().ok().and_then(|card| Simulator::new(card, settings));
        Self::new(simulator.expect("the simulator knows its own card"))
            .expect("the host has room for a mailbox")
    }

    /// The first GPU. With no driver or no GPU it is the simulator, and says so on standard error.
    ///
    /// `WARPWEFT_DEVICE` overrides the choice: it is `cuda`, `cuda:1`, `cuda:0:sm_80`, `sim` or `sim:sm_80`.
    pub fn auto() -> Result<Self, Error> {
        if let Some(choice) =
            std::env::var_os("WARPWEFT_DEVICE").filter(|choice| !choice.is_empty())
        {
            let choice = choice.to_string_lossy();
            return Self::named(&choice).unwrap_or_else(|| {
                let cards = UnknownTarget::cards();
                Err(Error::UnknownDevice { value: choice.into_owned(), cards })
            });
        }
        let missing = match Self::cuda(0) {
            Err(Error::NoDriver) => "NVIDIA driver",
            Err(Error::NoSuchGpu { .. }) => "GPU",
            found => return found,
        };
        static NOTICE: Once = Once::new();
        NOTICE.call_once(|| {
            eprintln!("warpweft: there is no {missing}, so kernels run on the simulator")
        });
        Ok(Self::simulator())
    }

    fn named(name: &str) -> Option<Result<Self, Error>> {
        Some(match name.split(':').collect::<Vec<_>>()[..] {
            ["cuda"] => Self::cuda(0),
            ["cuda", ordinal] => Self::cuda(ordinal.parse().ok()?),
            ["cuda", ordinal, card] => {
                Gpu::open(ordinal.parse().ok()?, Some(card.parse().ok()?)).and_then(Self::new)
            }
            ["sim"] => Ok(Self::simulator()),
            ["sim", card] => Self::new(Simulator::new(card.parse().ok()?, Simulation::default())?),
            _ => return None,
        })
    }

    /// The same device, with the same queue and buffers, whose launches also run `pass`.
    ///
    /// The pass is given each [`KernelOp`](warpweft_core::ir::KernelOp) once it is in SSA form, with
    /// its matrix and tensor ops still whole, and after any passes that were added before. If it
    /// fails, leaves a kernel that is not valid, or changes the kernel's parameters or shape, the
    /// launch returns [`Error::Pass`]. Keep the handle: each compiles its kernels for itself.
    ///
    /// # Safety
    /// Launches through the handle are safe code, and the verifier cannot tell that a pass has
    /// removed a check or moved an address. So the pass must leave every kernel as safe as it found
    /// it, in the sense of [`LoadedKernel::launch`](super::LoadedKernel::launch).
    #[must_use = "only the handle that this gives runs the pass"]
    pub unsafe fn with_pass(&self, pass: impl Pass + Send + 'static) -> Self {
        Self(self.0.clone(), self.1.followed_by(pass))
    }

    pub(super) fn passes(&self) -> &UserPasses {
        &self.1
    }

    pub(super) fn target(&self) -> Target {
        self.executor().properties().target
    }

    /// The same device, whose launches run only the passes that a kernel cannot do without. It is for
    /// testing the others.
    #[doc(hidden)]
    #[must_use]
    pub fn unoptimized(&self) -> Self {
        Self(self.0.clone(), self.1.without_optimization())
    }

    /// The compute capability that kernels are compiled for, such as 90 for sm_90.
    pub fn capability(&self) -> u32 {
        self.target().capability
    }

    /// The number of multiprocessors, which is how a persistent kernel sizes its grid. The simulator has 4.
    pub fn multiprocessors(&self) -> usize {
        self.executor().properties().multiprocessors
    }

    /// The most bytes of shared memory that a block can have.
    pub fn shared_memory_per_block(&self) -> usize {
        self.executor().properties().shared_bytes_per_block as usize
    }

    /// Whether this is the simulator.
    pub fn is_simulator(&self) -> bool {
        self.executor().properties().is_simulator
    }

    /// A buffer that holds a copy of `elements`.
    pub fn upload<T: Pod>(&self, elements: &[T]) -> Result<Buffer<T>, Error> {
        Buffer::new(self, elements.len(), |address, _| {
            self.executor().write(address, bytemuck::cast_slice(elements))
        })
    }

    /// A buffer of `len` elements whose bytes are all zero.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>, Error> {
        Buffer::new(self, len, |address, bytes| self.executor().zero(address, bytes))
    }

    /// A buffer of `len` elements with unspecified values, which spares [`zeros`](Self::zeros)' writing
    /// them. On the simulator every bit is set, so that relying on them shows.
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<Buffer<T>, Error> {
        Buffer::new(self, len, |address, bytes| match self.is_simulator() {
            true => self.executor().write(address, &vec![0xff; bytes]),
            false => Ok(()),
        })
    }

    /// Enqueues a kernel, which is compiled first if it is new with this block shape.
    ///
    /// # Errors
    /// If the kernel cannot be compiled, or needs more than the device has. What goes wrong while it
    /// runs comes from the next [`sync`](Self::sync) or `to_vec`.
    pub fn launch<Call: KernelCall>(&self, grid: Grid, call: Call) -> Result<(), Error> {
        let Some(grid) = grid.checked()? else { return Ok(()) };
        let key = (Call::FUNCTION as usize, grid.shape, self.1.id);
        let mut kernels = self.0.kernels();
        let position = match kernels.positions.get(&key) {
            Some(&position) => position,
            None => {
                drop(kernels);
                let position = self.load_instance(Call::FUNCTION, key)?;
                kernels = self.0.kernels();
                position
            }
        };
        let launched =
            self.enqueue_among(&kernels, position, grid, |parameters| call.pass(parameters));
        drop(kernels);
        launched.map_err(|error| self.explained(error))
    }

    /// Loads an instance, and gives its position.
    fn load_instance(
        &self,
        function: fn() -> Function,
        key @ (_, shape, _): Key,
    ) -> Result<usize, Error> {
        let found = match self.1.id == 0 {
            true => embedded::find(&self.0.kernels().embedded, function, shape, self.target())?,
            false => None,
        };
        let compilations = usize::from(found.is_none());
        let compile = || Compiled::from_function(function, shape, self.target(), &self.1);
        let compiled = found.map_or_else(compile, Ok)?;
        let kernels = &mut *self.0.kernels_mut();
        kernels.compilations += compilations;
        let position = self.0.load(kernels, compiled)?;
        Ok(*kernels.positions.entry(key).or_insert(position))
    }

    /// Lets launches take their PTX from what `embedded_kernels!()` gives.
    ///
    /// An instance, block shape or card that is not among them is still compiled on first use. So is a
    /// kernel whose code is not what the build script saw, as under another `cfg`.
    ///
    /// # Errors
    /// If the build script has another version of warpweft.
    pub fn use_embedded(&self, kernels: EmbeddedKernels) -> Result<(), Error> {
        self.0.kernels_mut().embedded.extend(kernels.entries()?);
        Ok(())
    }

    /// How many `#[kernel]` instances this device has had to compile, as they were not embedded.
    pub fn compilations(&self) -> usize {
        self.0.kernels().compilations
    }

    /// Loads a kernel that no cache knows, and gives its position.
    pub(super) fn load(&self, compiled: Compiled) -> Result<usize, Error> {
        self.0.load(&mut self.0.kernels_mut(), compiled)
    }

    pub(super) fn enqueue(
        &self,
        position: usize,
        grid: CheckedGrid,
        arguments: impl FnOnce(&mut Parameters),
    ) -> Result<(), Error> {
        self.enqueue_among(&self.0.kernels(), position, grid, arguments)
    }

    fn enqueue_among(
        &self,
        kernels: &Kernels,
        position: usize,
        grid: CheckedGrid,
        arguments: impl FnOnce(&mut Parameters),
    ) -> Result<(), Error> {
        let caller = Caller::current();
        self.callers().note_launch(caller);
        let mailbox = [self.0.mailboxes.address(caller.mailbox), mailbox::tag(position)];
        match kernels.loaded[position].launch((self, caller), grid, mailbox, arguments) {
            // What the survivors of a fault do wrong on the simulator only follows from it.
            Err(Error::Fault(_)) if self.executor().has_record(caller.mailbox) => {}
            Err(Error::Fault(fault)) => self.callers().file(caller.mailbox, *fault),
            launched => launched?,
        }
        Ok(())
    }

    /// The fault behind an error of the driver's, if a kernel has trapped, or else that error.
    pub(super) fn explained(&self, error: Error) -> Error {
        match error {
            Error::Driver { .. } => {
                self.wait().err().filter(|found| matches!(found, Error::Fault(_))).unwrap_or(error)
            }
            _ => error,
        }
    }

    /// Waits for all work so far, and prints what its kernels printed.
    ///
    /// # Errors
    /// The first [`Fault`](super::Fault) of this thread's launches since it last waited, or else one of
    /// another thread's that no one has heard of. The device can still be used after one,
    /// unless [`has_ended_cuda`](super::Fault::has_ended_cuda).
    pub fn sync(&self) -> Result<(), Error> {
        self.callers().note_dependence(Caller::current());
        self.wait()
    }

    /// The same, but for faults of other threads that this one does not depend on.
    pub(super) fn wait(&self) -> Result<(), Error> {
        let waited = self.0.wait();
        self.callers().take(Caller::current()).map_or(waited, |fault| Err(fault.into()))
    }

    pub(super) fn callers(&self) -> &Callers {
        &self.0.callers
    }

    /// How many instructions the simulator's threads have run, for the benchmark.
    #[doc(hidden)]
    pub fn simulated_instructions(&self) -> u64 {
        self.executor().simulated_instructions()
    }

    /// The stream that a GPU's work goes to, for the benchmark's events and graphs.
    #[doc(hidden)]
    pub fn cuda_stream(&self) -> Option<Arc<cudarc::driver::CudaStream>> {
        self.executor().cuda_stream()
    }

    pub(super) fn executor(&self) -> &dyn Executor {
        &*self.0.executor
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The card's name and compute capability.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let properties = self.executor().properties();
        write!(f, "{} ({})", properties.name, properties.target)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&format_args!("{self}")).finish()
    }
}
