//! The `gemm_bf16_*` cases.

use anyhow::Result;
use warpweft::{
    bf16,
    prelude::*,
    tensor::{Constant, Tensor},
};
use warpweft_kernels::{GemmShape, gemm};

use crate::{
    case::{Case, Terms, Work},
    inputs::{Draw, random},
    report::Measurement,
};

const TOLERANCE: f64 = 4e-3;
const SIDE: usize = 16;

/// The product in f64, with no tensor core in it.
#[kernel]
fn reference(shape: GemmShape, a: &[bf16], b: &[bf16], c: &mut [f64]) {
    let GemmShape { m, n, k } = shape;
    let (x, y, zero) = (thread_idx().x, thread_idx().y, Constant(bf16::ZERO));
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

pub fn multiply(
    gpu: &Device,
    [m, n, k]: [usize; 3],
    a: &Buffer<bf16>,
    b: &Buffer<bf16>,
    c: &mut Buffer<bf16>,
) -> Result<(), warpweft::Error> {
    gemm(gpu, GemmShape { m, n, k }, a, b, c)
}

impl Case<'_> {
    pub fn gemm(&self, sizes @ [m, n, k]: [usize; 3]) -> Result<Measurement> {
        let (gpu, work) = (self.gpu, Work::Operations(2.0 * m as f64 * n as f64 * k as f64));
        self.measure(
            Terms {
                bytes: 2 * (m * k + n * k + m * n),
                work,
                outputs: m * n,
                tolerance: TOLERANCE,
            },
            || Ok((random(gpu, Draw::Normal, m * k)?, random(gpu, Draw::Normal, n * k)?)),
            |(a, b)| {
                let (mut c, grid) = (
                    gpu.zeros(m * n)?,
                    Grid::new([n.div_ceil(SIDE), m.div_ceil(SIDE)], [SIDE, SIDE]),
                );
                gpu.launch(grid, reference(GemmShape { m, n, k }, a, b, &mut c))?;
                let c = c.to_vec()?;
                Ok(Box::new(move |i| c[i]))
            },
            |(a, b), c| multiply(gpu, sizes, a, b, c),
        )
    }
}
