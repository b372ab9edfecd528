use warpweft::prelude::*;



fn main() -> Result<(), warpweft::Error> {
    let gpu = Device::simulator();
    gpu.zeros::<bool>(1).map(drop)
}
