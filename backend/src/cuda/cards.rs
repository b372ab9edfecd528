//! The GPUs that the driver sees.

use cudarc::driver::{
    CudaContext, DriverError, result,
    sys::{self, CUdevice_attribute::*, CUresult},
};

use super::failed;
use crate::{Target, executor::Properties, host::Error};

/// The oldest driver that we support: CUDA 12.0.
const LEAST_DRIVER: u32 = 12_000;

pub fn count() -> Result<usize, Error> {
    // SAFETY: this loads the system's driver library, which has no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::NoDriver);
    }
    match CudaContext::device_count() {
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Ok(0),
        // The toolkit's stand-in for the driver, which is there to be linked against.
        Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => Err(Error::NoDriver),
        count => Ok(count.map_err(failed("start"))? as usize),
    }
}

fn driver_version() -> Result<u32, DriverError> {
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result().map(|()| version as u32)
}

/// It opens no context, which would take memory on the card.
pub fn describe(ordinal: usize) -> Result<Properties, Error> {
    let describe = || {
        let device = result::device::get(ordinal as i32)?;
        let read = |attribute| {
            // SAFETY: the device is from the driver.
            unsafe { result::device::get_attribute(device, attribute) }.map(|value| value as usize)
        };
        let capability = 10 * read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Properties {
            name: result::device::get_name(device)?,
            ordinal: Some(ordinal),
            capability: capability as u32,
            multiprocessors: read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes_per_block: read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            l2_bytes: read(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
            // SAFETY: as above.
            memory_bytes: unsafe { result::device::total_mem(device) }?,
            target: Target::with_driver(capability as u32, driver_version()?),
        })
    };
    describe().map_err(failed("describe the GPU"))
}

/// The same for a card that can run our kernels. They are compiled for `older` if that is given.
pub fn usable(ordinal: usize, older: Option<Target>) -> Result<Properties, Error> {
    let count = count()?;
    if ordinal >= count {
        return Err(Error::NoSuchGpu { ordinal, count });
    }
    let (mut properties, version) =
        (describe(ordinal)?, driver_version().map_err(failed("tell its version"))?);
    let least = older.unwrap_or(Target::BASELINE);
    let reason = if version < LEAST_DRIVER {
        format!("its driver is for CUDA {}, and 12 is needed; update the driver", version / 1000)
    } else if properties.capability < least.capability {
        format!("it is {}, and {least} or later is needed", properties.target)
    } else {
        properties.target.capability = older.unwrap_or(properties.target).capability;
        return Ok(properties);
    };
    Err(Error::UnsupportedGpu { ordinal, reason })
}
