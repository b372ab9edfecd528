//! Finds devices, and opens them.

use std::sync::Once;

use super::{Device, Error, Properties};
use crate::{
    cuda::{Gpu, cards},
    simulator::{Simulation, Simulator},
    target::UnknownTarget,
};

/// The card that the simulator stands for unless it is told otherwise.
const SIMULATED_CARD: &str = "sm_90";

impl Device {
    /// The GPUs that the driver sees, or none if there is no driver. It opens none of them.
    pub fn list() -> Result<Vec<Properties>, Error> {
        match cards::count() {
            Err(Error::NoDriver) => Ok(Vec::new()),
            count => (0..count?).map(cards::describe).collect(),
        }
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
    /// `WARPWEFT_DEVICE` overrides the choice: it is `cuda`, `cuda:1`, `cuda:0:sm_80`, `sim` or
    /// `sim:sm_80`.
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
}
