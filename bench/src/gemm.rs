//! The `gemm_*` cases.

use anyhow::Result;
use warpweft::{
    Error, F8E4M3, bf16,
    math::approx,
    prelude::*,
    tensor::{Constant, DeviceTensor, DeviceTensorMut, Tensor},
};
use warpweft_kernels::{Epilogue, Map, Reads, gemm, gemm_fast, gemm_with, map};

use crate::{
    case::{Case, Reference, Spec, Work},
    inputs::{Draw, random},
    report::Measurement,
};

/// In relative norm. Rounding the result to `bf16` takes about half of it.
pub const TOLERANCE: f64 = 4e-3;
/// The side of the reference kernel's tiles.
const SIDE: usize = 16;

type Fp8Operand<'a> = DeviceTensor<'a, F8E4M3, 2>;

/// A way to sum the products of 8-bit floats, and the error that it is allowed.
pub struct Accumulation {
    multiply: fn(&Device, Fp8Operand, Fp8Operand, DeviceTensorMut<bf16, 2>) -> Result<(), Error>,
    tolerance: f64,
}

pub const ACCURATE: Accumulation = Accumulation { multiply: gemm, tolerance: TOLERANCE };
pub const FAST: Accumulation = Accumulation { multiply: gemm_fast, tolerance: 1e-2 };

/// The product in f64, with no tensor core in it.
#[kernel]
fn product([m, n, k]: [usize; 3], a: &[bf16], b: &[bf16], c: &mut [f64]) {
    let x = thread_idx().x;
    let y = thread_idx().y;
    let zero = Constant(bf16::ZERO);
    let mut tiles = shared::<[[[f64; SIDE + 1]; SIDE]; 2]>();
    let mut sum = 0.0;
    for depth in (0..k).step_by(SIDE) {
        tiles[0][y][x] =
            Tensor::new(a, [m, k]).clamp(zero).get([global_idx().y, depth + x]).to_f64();
        tiles[1][y][x] =
            Tensor::new(b, [n, k]).clamp(zero).get([block_idx().x * SIDE + y, depth + x]).to_f64();
        sync_block();
        sum += (0..SIDE).map(|i| tiles[0][y][i] * tiles[1][x][i]).sum::<f64>();
        sync_block();
    }
    if global_idx().y < m && global_idx().x < n {
        c[global_idx().y * n + global_idx().x] = sum;
    }
}

pub fn reference(
    gpu: &Device,
    sizes @ [m, n, _]: [usize; 3],
    a: &Buffer<bf16>,
    b: &Buffer<bf16>,
) -> Result<Reference> {
    let mut c = gpu.zeros(m * n)?;
    let grid = Grid::new([n.div_ceil(SIDE), m.div_ceil(SIDE)], [SIDE, SIDE]);
    gpu.launch(grid, product(sizes, a, b, &mut c))?;
    let c = c.to_vec()?;
    Ok(Box::new(move |i| c[i]))
}

/// A and B, both K-major, from buffers that hold A and the transpose of B.
fn operands<'a, T: warpweft::Element>(
    [m, n, k]: [usize; 3],
    a: &'a Buffer<T>,
    b: &'a Buffer<T>,
) -> Result<[DeviceTensor<'a, T, 2>; 2], Error> {
    Ok([a.tensor([m, k])?, b.tensor([n, k])?.permute([1, 0])?])
}

pub fn multiply(
    gpu: &Device,
    sizes @ [m, n, _]: [usize; 3],
    a: &Buffer<bf16>,
    b: &Buffer<bf16>,
    c: &mut Buffer<bf16>,
) -> Result<(), Error> {
    let [a, b] = operands(sizes, a, b)?;
    gemm(gpu, a, b, c.tensor_mut([m, n])?)
}

/// GELU's `tanh` form is `x / 2 · (1 + tanh(LINEAR · x + CUBIC · x³))`.
const LINEAR: f64 = 0.797_884_560_802_865_4;
const CUBIC: f64 = 0.044_715 * LINEAR;

#[device]
#[derive(Clone, Copy)]
pub struct BiasGelu;

#[device]
impl Epilogue<bf16> for BiasGelu {
    const READS: Reads = Reads::ByColumn;

    fn apply(self, sum: f32, [_, _, column]: [usize; 3], bias: &[bf16]) -> f32 {
        let x = sum + bias[column].to_f32();
        approx::tanh(x * (x * x).mul_add(CUBIC as f32, LINEAR as f32)).mul_add(0.5 * x, 0.5 * x)
    }
}

#[device]
pub struct Scale(f32);

#[device]
impl Map<bf16, bf16> for Scale {
    fn apply(&self, x: bf16) -> bf16 {
        bf16::from_f32(self.0 * x.to_f32())
    }
}

#[device]
impl Map<bf16, F8E4M3> for Scale {
    fn apply(&self, x: bf16) -> F8E4M3 {
        F8E4M3::from_f32(self.0 * x.to_f32())
    }
}

#[device]
impl Map<F8E4M3, bf16> for Scale {
    fn apply(&self, x: F8E4M3) -> bf16 {
        bf16::from_f32(self.0 * x.to_f32())
    }
}

/// `x` times `scale`, converted to `U`.
pub fn scaled<T: warpweft::Element, U: warpweft::Element>(
    gpu: &Device,
    scale: f32,
    x: &Buffer<T>,
) -> Result<Buffer<U>>
where
    Scale: Map<T, U>,
{
    let mut out = gpu.scratch(x.len())?;
    map(gpu, Scale(scale), x, &mut out)?;
    Ok(out)
}

pub fn spec([m, n, k]: [usize; 3], operand_bytes: usize, tolerance: f64) -> Spec {
    let work = Work::Operations(2.0 * m as f64 * n as f64 * k as f64);
    Spec { bytes: operand_bytes * (m * k + n * k) + 2 * m * n, work, outputs: m * n, tolerance }
}

impl Case<'_> {
    pub fn normal(&self, len: usize) -> Result<Buffer<bf16>> {
        random(self.gpu, Draw::Normal, len)
    }

    pub fn gemm(&self, sizes @ [m, n, k]: [usize; 3]) -> Result<Measurement> {
        self.measure(
            spec(sizes, 2, TOLERANCE),
            || Ok((self.normal(m * k)?, self.normal(n * k)?)),
            |(a, b)| reference(self.gpu, sizes, a, b),
            |gpu, (a, b), c| multiply(gpu, sizes, a, b, c),
        )
    }

    pub fn gemm_gelu(&self, sizes @ [m, n, k]: [usize; 3]) -> Result<Measurement> {
        let gpu = self.gpu;
        self.measure(
            spec(sizes, 2, TOLERANCE),
            // So scaled, the sums land where GELU is curved.
            || {
                Ok((
                    self.normal(m * k)?,
                    scaled(gpu, (k as f32).sqrt().recip(), &self.normal(n * k)?)?,
                    self.normal(n)?,
                ))
            },
            |(a, b, bias)| {
                let sums = reference(gpu, sizes, a, b)?;
                let bias = bias.to_vec()?;
                Ok(Box::new(move |i| {
                    let x = sums(i) + bias[i % n].to_f64();
                    x / 2.0 * (1.0 + (LINEAR * x + CUBIC * x.powi(3)).tanh())
                }))
            },
            |gpu, (a, b, bias), c: &mut Buffer<bf16>| {
                let [a, b] = operands(sizes, a, b)?;
                gemm_with(gpu, a, b, c.tensor_mut([m, n])?, BiasGelu, bias)
            },
        )
    }

    pub fn gemm_fp8(
        &self,
        sizes @ [m, n, k]: [usize; 3],
        accumulation: Accumulation,
    ) -> Result<Measurement> {
        let gpu = self.gpu;
        let draw = |len| scaled::<_, F8E4M3>(gpu, 1.0, &self.normal(len)?);
        self.measure(
            spec(sizes, 1, accumulation.tolerance),
            || Ok((draw(m * k)?, draw(n * k)?)),
            |(a, b)| reference(gpu, sizes, &scaled(gpu, 1.0, a)?, &scaled(gpu, 1.0, b)?),
            |gpu, (a, b), c: &mut Buffer<bf16>| {
                let [a, b] = operands(sizes, a, b)?;
                (accumulation.multiply)(gpu, a, b, c.tensor_mut([m, n])?)
            },
        )
    }
}
