//! Random tile programs, with ragged sizes and odd strides, against an interpreter on the host.
//!
//! They are built in the IR, so a program costs no run of rustc. `WARPWEFT_TILE_SEEDS=100..2000`
//! runs other seeds than the first hundred.

mod build;
mod generate;
mod interpret;
mod program;

use std::{env, ops::Range, panic, thread};

use warpweft::{
    Error,
    ir::{Arguments, base::Context},
    prelude::*,
    target::Feature,
};

use self::program::{Program, SMALL};
use crate::{gpu, on_older};

fn seeds() -> Range<u64> {
    let seeds = env::var("WARPWEFT_TILE_SEEDS").unwrap_or("0..100".into());
    let (first, end) = seeds.split_once("..").expect("the seeds are a range");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Runs `program` on buffers that start as `inputs`, and gives what they end as.
fn run(gpu: &Device, program: &Program, inputs: &[Vec<i32>]) -> Result<Vec<Vec<f64>>, Error> {
    let cluster = if gpu.has(Feature::Clusters) { program.cluster } else { 1 };
    let ctx = &mut Context::new();
    let kernel = build::build(ctx, program, cluster);
    let loaded = gpu.load_ir(ctx, kernel)?;
    let tensors = &program.tensors;
    let rows = gpu.upload(&Vec::from_iter(tensors.iter().map(|tensor| tensor.shape[1])))?;
    let mut buffers = Vec::new();
    for (tensor, input) in tensors.iter().zip(inputs) {
        let element = tensor.element;
        let bytes = |&value| element.bits(value).to_le_bytes().into_iter().take(element.size());
        buffers.push(gpu.upload(&Vec::from_iter(input.iter().flat_map(bytes)))?);
    }
    let arguments = |arguments: &mut Arguments| {
        arguments.pointer(&rows);
        for (tensor, buffer) in tensors.iter().zip(&buffers) {
            arguments.pointer(buffer);
            arguments.value(&[tensor.shape, tensor.strides]);
        }
    };
    // SAFETY: each tensor has a buffer of its own that holds it, and no two parts write the same
    // element, unless atomically.
    unsafe { loaded.launch(gpu, 2, arguments) }?;
    let read = |(tensor, buffer): (&program::Tensor, &Buffer<u8>)| {
        let element = tensor.element;
        Ok(buffer.to_vec()?.chunks(element.size()).map(|bytes| element.value(bytes)).collect())
    };
    tensors.iter().zip(&buffers).map(read).collect()
}

/// Gives whether the program ran. One whose tiles pass a stated limit is refused instead.
fn check(gpu: &Device, seed: u64) -> bool {
    let program = generate::generate(seed, gpu.has(Feature::Fp8Mma));
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut random = |len| Vec::from_iter((0..len).map(|_| rng.i32(1 - SMALL..SMALL)));
    let inputs = Vec::from_iter(program.tensors.iter().map(|tensor| random(tensor.len())));
    let mut expected = inputs.clone();
    interpret::run(&program, &mut expected);
    for (gpu, passes) in [(gpu.clone(), "with"), (gpu.unoptimized(), "without")] {
        let outputs = match run(&gpu, &program, &inputs) {
            Ok(outputs) => outputs,
            Err(error) if error.to_string().contains("; use smaller tiles") => return false,
            Err(error) => panic!("seed {seed}, {passes} optimisation: {error}\n{program:?}"),
        };
        for (tensor, (output, expected)) in outputs.iter().zip(&expected).enumerate() {
            if let Some(at) = (0..output.len()).find(|&at| output[at] != f64::from(expected[at])) {
                panic!(
                    "seed {seed}, {passes} optimisation: element {at} of tensor {tensor} is {}, \
                     not {}\n{program:?}",
                    output[at], expected[at]
                );
            }
        }
    }
    true
}

#[test]
fn programs_agree_with_the_host() {
    let threads = thread::available_parallelism().unwrap().get();
    let share = |first| {
        let own = seeds().skip(first).step_by(threads);
        Vec::from_iter(own.map(|seed| (seed, panic::catch_unwind(|| check(&gpu(), seed)).ok())))
    };
    let outcomes = thread::scope(|scope| {
        let shares = Vec::from_iter((0..threads).map(|first| scope.spawn(move || share(first))));
        Vec::from_iter(shares.into_iter().flat_map(|share| share.join().unwrap()))
    });
    let with = |outcome| {
        Vec::from_iter(outcomes.iter().filter(|found| found.1 == outcome).map(|found| found.0))
    };
    assert!(with(None).is_empty(), "these seeds failed: {:?}", with(None));
    let refused = with(Some(false));
    println!("{} programs agree, and {} were too large", with(Some(true)).len(), refused.len());
    assert!(refused.len() <= outcomes.len() / 20, "too many were too large: {refused:?}");
}

#[test]
fn programs_agree_with_the_host_on_sm_80() {
    let output = on_older("sm_80", "tiles::random::programs_agree_with_the_host");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
