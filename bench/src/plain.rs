//! Kernels as anyone would first write them, with their checks, beside the same lines from `nvcc`.
//!
//! Neither side fuses multiplications, so they must agree bit for bit.

#[path = "../../examples/prime_field/field.rs"]
mod field;

use std::{fs, process::Command};

use anyhow::{Context, Result, bail, ensure};
use warpweft::{Error, prelude::*};

use self::field::Scalar;
use crate::{
    case::Case,
    inputs::{Draw, random},
    raw::{Function, address},
    report::Measurement,
    timing::{Batch, buffer_sets},
};

#[kernel]
fn matmul(n: usize, a: &[f32], c: &mut [f32]) {
    let row = global_idx().y;
    let column = global_idx().x;
    if row < n && column < n {
        let mut sum = 0.0;
        for k in 0..n {
            sum += a[row * n + k] * a[k * n + column];
        }
        c[row * n + column] = sum;
    }
}

#[kernel]
fn stencil(n: usize, heat: &[f32], next: &mut [f32]) {
    let y = global_idx().y;
    let x = global_idx().x;
    if y >= 1 && y < n - 1 && x >= 1 && x < n - 1 {
        let i = y * n + x;
        let around = heat[i - 1] + heat[i + 1] + heat[i - n] + heat[i + n];
        next[i] = heat[i] + 0.2 * (around - 4.0 * heat[i]);
    }
}

#[kernel]
fn nbody(n: usize, bodies: &[f32], pulls: &mut [f32]) {
    let i = global_idx().x;
    if i < n {
        let x = bodies[4 * i];
        let y = bodies[4 * i + 1];
        let z = bodies[4 * i + 2];
        let mut ax = 0.0;
        let mut ay = 0.0;
        let mut az = 0.0;
        for j in 0..n {
            let dx = bodies[4 * j] - x;
            let dy = bodies[4 * j + 1] - y;
            let dz = bodies[4 * j + 2] - z;
            let square = dx * dx + dy * dy + dz * dz + 0.01;
            let pull = bodies[4 * j + 3] / (square * square.sqrt());
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        pulls[3 * i] = ax;
        pulls[3 * i + 1] = ay;
        pulls[3 * i + 2] = az;
    }
}

#[kernel]
fn mandelbrot(n: usize, offset: &[f32], steps: &mut [f32]) {
    let row = global_idx().y;
    let column = global_idx().x;
    if row < n && column < n {
        let re = (column as f32 + offset[0]) * 3.0 / n as f32 - 2.0;
        let im = (row as f32 + offset[1]) * 3.0 / n as f32 - 1.5;
        let mut x = 0.0;
        let mut y = 0.0;
        let mut step = 0u32;
        while step < 256 && x * x + y * y <= 4.0 {
            (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
            step += 1;
        }
        steps[row * n + column] = step as f32;
    }
}

/// MurmurHash3's rounds, over a sliding window.
#[kernel]
fn hash(n: usize, keys: &[f32], buckets: &mut [f32]) {
    let i = global_idx().x;
    if i < n {
        let mut state = i as u32;
        for j in 0..n / 4096 {
            let word = keys[i + j]
                .to_bits()
                .wrapping_mul(0xcc9e_2d51)
                .rotate_left(15)
                .wrapping_mul(0x1b87_3593);
            state = (state ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
        }
        state = (state ^ state >> 16).wrapping_mul(0x85eb_ca6b);
        buckets[i] = ((state ^ state >> 13) % 1_000_003) as f32;
    }
}

/// Squares and adds in a 255-bit prime field, as Pollard's rho does.
#[kernel]
fn limbs(n: usize, seeds: &[f32], digests: &mut [f32]) {
    let i = global_idx().x;
    if i < n {
        let mut start = Scalar([0; 4]);
        for j in 0..4 {
            start.0[j] = seeds[i + j].to_bits() as u64 * 0x3779_b97f;
        }
        let mut x = start;
        for _ in 0..n / 16384 {
            x = x * x + start;
        }
        digests[i] = ((x.0[0] ^ x.0[1] ^ x.0[2] ^ x.0[3]) >> 40) as f32;
    }
}

type Launch = fn(&Device, Grid, usize, &Buffer<f32>, &mut Buffer<f32>) -> Result<(), Error>;

/// The cubin of the kernels' ports to CUDA C++.
fn compile_ports(gpu: &Device) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("plain.cu"), include_str!("plain.cu"))?;
    let architecture = format!("-arch=sm_{}", gpu.capability());
    let mut nvcc = Command::new("nvcc");
    nvcc.current_dir(&folder).args(["-O3", "--fmad=false", "-cubin", &architecture, "plain.cu"]);
    ensure!(nvcc.status().context("cannot run nvcc")?.success(), "nvcc failed");
    Ok(fs::read(folder.path().join("plain.cubin"))?)
}

impl Case<'_> {
    /// Our time and then `nvcc`'s.
    pub fn plain(&self, kernel: &str) -> Result<Vec<Measurement>> {
        macro_rules! launch {
            ($kernel:ident) => {
                |gpu, grid, n, input, output| gpu.launch(grid, $kernel(n, input, output))
            };
        }
        let square = [32, 8];
        let line = [256, 1];
        // The size, the block, and the lengths of the input and the output.
        let (ours, n, block, [input_len, output_len]): (Launch, usize, _, [usize; 2]) = match kernel
        {
            "matmul" => (launch!(matmul), 2048, square, [1 << 22; 2]),
            "stencil" => (launch!(stencil), 8192, square, [1 << 26; 2]),
            "nbody" => (launch!(nbody), 1 << 16, line, [4 << 16, 3 << 16]),
            "mandelbrot" => (launch!(mandelbrot), 4096, square, [2, 1 << 24]),
            "hash" => (launch!(hash), 1 << 21, line, [(1 << 21) + 512, 1 << 21]),
            "limbs" => (launch!(limbs), 1 << 20, line, [(1 << 20) + 3, 1 << 20]),
            _ => bail!("there is no plain kernel called {kernel}"),
        };
        let gpu = self.gpu;
        let [width, height] = block;
        let blocks = [n / width, if block == square { n / height } else { 1 }];
        let port = Function::load(gpu, &compile_ports(gpu)?, kernel)?;
        let count = buffer_sets(gpu, 4 * (input_len + output_len)).min(4);
        let inputs = (0..count)
            .map(|_| random(gpu, Draw::Uniform, input_len))
            .collect::<Result<Vec<_>>>()?;

        let zeros =
            || (0..count).map(|_| gpu.zeros::<f32>(output_len)).collect::<Result<Vec<_>, _>>();
        let mut outputs = zeros()?;
        let peer_outputs = zeros()?;
        let grid = Grid::new(blocks, block);
        let own =
            Batch::new(gpu, count, |gpu, set| ours(gpu, grid, n, &inputs[set], &mut outputs[set]))?
                .burst()?;
        let words = (0..count).map(|set| {
            Ok([n as u64, address(gpu, &inputs[set])?, address(gpu, &peer_outputs[set])?])
        });
        let mut words = words.collect::<Result<Vec<_>>>()?;
        // SAFETY: the port takes these three, and stays inside buffers of these lengths.
        let peer =
            Batch::raw(gpu, count, |set| unsafe { port.launch(blocks, block, &mut words[set]) })?
                .burst()?;
        let output = outputs[0].to_vec()?;
        let expected = peer_outputs[0].to_vec()?;
        ensure!(output == expected && output.iter().any(|&x| x != 0.0), "the outputs differ");
        Ok(vec![
            Measurement::timed(self.name, own),
            Measurement::timed(self.name, peer).by("nvcc, unchecked"),
        ])
    }
}
