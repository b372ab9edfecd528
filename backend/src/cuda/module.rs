//! PTX that the driver has compiled.

use std::{
    ffi::{CStr, CString, c_void},
    ptr,
    sync::Arc,
};

use cudarc::driver::{
    CudaContext, result,
    sys::{self, CUjit_option},
};

use super::{enter, failed};
use crate::host::Error;

const LOG_BYTES: usize = 16 << 10;

pub struct Module {
    pub context: Arc<CudaContext>,
    pub handle: sys::CUmodule,
}

impl Module {
    pub fn load(context: &Arc<CudaContext>, kernel: &str, ptx: &str) -> Result<Self, Error> {
        enter(context)?;
        let (text, mut log) =
            (CString::new(ptx).expect("our PTX has no NUL"), vec![0u8; LOG_BYTES]);
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            CUjit_option::CU_JIT_GENERATE_LINE_INFO,
        ];
        let mut values = [
            log.as_mut_ptr().cast::<c_void>(),
            ptr::without_provenance_mut(LOG_BYTES - 1),
            ptr::without_provenance_mut(1),
        ];
        let mut handle = ptr::null_mut();
        // SAFETY: the text ends in a NUL, there are three options, and the log is as long as we
        // say.
        let status = unsafe {
            sys::cuModuleLoadDataEx(
                &raw mut handle,
                text.as_ptr().cast(),
                3,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        status.result().map(|()| Self { context: context.clone(), handle }).map_err(|error| {
            Error::ModuleRefused {
                kernel: kernel.to_owned(),
                cause: failed("compile it")(error).to_string(),
                log: CStr::from_bytes_until_nul(&log)
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned(),
            }
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if enter(&self.context).is_ok() {
            // SAFETY: the module is loaded, and its device has waited for all launches.
            _ = unsafe { result::module::unload(self.handle) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Gpu, *};

    /// Without `WARPWEFT_DEVICE=cuda` there may be no driver, and then that must be what it says.
    #[test]
    fn a_refused_module_carries_the_drivers_log() {
        let needs_gpu =
            std::env::var("WARPWEFT_DEVICE").is_ok_and(|device| device.starts_with("cuda"));
        let gpu = match Gpu::open(0, None) {
            Err(error) if !needs_gpu => {
                return assert!(
                    matches!(error, Error::NoDriver | Error::NoSuchGpu { .. }),
                    "{error}"
                );
            }
            gpu => gpu.unwrap(),
        };
        let ptx =
            ".version 7.0\n.target sm_80\n.address_size 64\n.entry broken() { no_such_thing.b32; }";
        let error = Module::load(&gpu.context, "broken", ptx).err().unwrap().to_string();
        assert!(error.contains("`broken`") && error.contains("no_such_thing"), "{error}");
    }
}
