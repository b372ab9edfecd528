//! Measures warpweft's kernels as `peers/` measures the others, and compares the two.
//!
//! `peers/README.md` gives the method.

mod gemm;
mod latency;
mod report;
mod simulator;
mod timing;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use warpweft::Device;
use warpweft_kernels::GemmShape;

use crate::report::{Measurement, Report};

const CASES: [&str; 18] = [
    "gemm_bf16_1024x1024x1024",
    "gemm_bf16_2048x2048x2048",
    "gemm_bf16_4096x4096x4096",
    "gemm_bf16_8192x8192x8192",
    "gemm_bf16_4096x14336x4096",
    "gemm_bf16_4096x4096x14336",
    "gemm_bf16_16x14336x4096",
    "gemm_bf16_4000x4008x4104",
    "gemm_bf16_4097x4095x4099",
    "launch",
    "compile_saxpy",
    "compile_gemm",
    "simulator_saxpy",
    "simulator_saxpy_x10",
    "simulator_tree",
    "simulator_tree_x10",
    "simulator_gemm",
    "simulator_gemm_x10",
];

/// Measures warpweft on the first GPU, and its simulator
#[derive(Parser)]
struct Arguments {
    /// The start of a case's name, or gemm_bf16_MxNxK with any sizes [default: every case]
    #[arg(value_name = "CASE-PREFIX")]
    prefixes: Vec<String>,
    /// Writes the results here, with the peers' if they ran
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    /// Runs the peer scripts in this folder on the same cases, and prints the ratios
    #[arg(long, value_name = "FOLDER")]
    peers: Option<PathBuf>,
    /// The seconds of unbroken load for the sustained rate
    #[arg(long, default_value_t = 1.0)]
    sustain: f64,
    /// Prints the microseconds to this case's first result, for the process that started this one
    #[arg(long, hide = true)]
    first_result: Option<String>,
}

fn gemm_shape(case: &str) -> Option<GemmShape> {
    let sizes = case.strip_prefix("gemm_bf16_")?.split('x');
    let sizes: Option<Vec<u32>> =
        sizes.map(|size| size.parse().ok().filter(|&size| size > 0)).collect();
    let [m, n, k] = <[u32; 3]>::try_from(sizes?).ok()?.map(|size| size as usize);
    Some(GemmShape { m, n, k })
}

fn select(prefixes: &[String]) -> Result<Vec<&str>> {
    let mut cases = if prefixes.is_empty() { CASES.to_vec() } else { Vec::new() };
    for prefix in prefixes {
        let matching = match gemm_shape(prefix) {
            Some(_) => vec![prefix.as_str()],
            None => CASES.into_iter().filter(|case| case.starts_with(prefix)).collect(),
        };
        ensure!(
            !matching.is_empty(),
            "no case starts with {prefix:?}; the cases are {}",
            CASES.join(", ")
        );
        cases.extend(Vec::from_iter(matching.into_iter().filter(|case| !cases.contains(case))));
    }
    Ok(cases)
}

fn is_simulated(case: &str) -> bool {
    case.starts_with("simulator")
}

fn measure(gpu: &Device, case: &str, sustain: f64) -> Result<Measurement> {
    match gemm_shape(case) {
        Some(shape) => gemm::measure(gpu, case, shape, sustain),
        None if is_simulated(case) => simulator::measure(case),
        None if case == "launch" => latency::launch(gpu),
        None => latency::first_result_in_new_processes(case),
    }
}

fn run_peers(folder: &Path, cases: &[&str], sustain: f64) -> Result<Report> {
    let (script, json) = (folder.join("run.py"), tempfile::NamedTempFile::new()?);
    ensure!(script.is_file(), "there is no {}", script.display());
    // The peers measure all their compile times in one job.
    let jobs = cases.iter().map(|case| if case.starts_with("compile") { "compile" } else { case });
    let mut command = Command::new("python3");
    command
        .arg(&script)
        .args(jobs)
        .arg("--json")
        .arg(json.path())
        .arg(format!("--sustain={sustain}"));
    // A peer that fails is listed as such, and the others still count.
    let status = command.status().context("cannot run python3")?;
    serde_json::from_slice(&fs::read(json.path())?)
        .with_context(|| format!("the peers gave no results ({status})"))
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let cases = select(&arguments.prefixes)?;
    ensure!((0.0..=600.0).contains(&arguments.sustain), "--sustain is from 0 to 600 seconds");
    let on_gpu = Vec::from_iter(cases.iter().copied().filter(|case| !is_simulated(case)));
    let gpu = match on_gpu.is_empty() {
        true => Device::simulator(),
        false => Device::cuda(0).context("all but the simulator's cases need a GPU")?,
    };
    if let Some(case) = &arguments.first_result {
        println!("{}", latency::first_result(&gpu, case)?);
        return Ok(());
    }

    println!("{gpu}");
    let mut report = Report::default();
    for case in &cases {
        let measurement = measure(&gpu, case, arguments.sustain)
            .unwrap_or_else(|error| Measurement::failed(case, &error));
        println!("{measurement}");
        report.results.push(measurement);
    }
    let failures = report.results.iter().filter(|result| !result.failure.is_empty()).count();
    let save = |report: &Report| match &arguments.json {
        Some(path) => fs::write(path, serde_json::to_string_pretty(report)?)
            .with_context(|| format!("cannot write {}", path.display())),
        None => Ok(()),
    };
    save(&report)?;
    if let Some(folder) = arguments.peers.as_ref().filter(|_| !on_gpu.is_empty()) {
        report.results.extend(run_peers(folder, &on_gpu, arguments.sustain)?.results);
        print!("\n{}", report.comparison());
        save(&report)?;
    }
    if failures > 0 {
        bail!("{failures} of the cases failed");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cases_are_chosen_by_prefix_or_by_their_sizes() {
        let prefixes = ["gemm_bf16_4096x4096", "gemm_bf16_3x5x7", "gemm_bf16_4096x4096x4096"]
            .map(String::from);
        let expected = ["gemm_bf16_4096x4096x4096", "gemm_bf16_4096x4096x14336", "gemm_bf16_3x5x7"];
        assert_eq!(select(&prefixes).unwrap(), expected);
        for unknown in ["softmax", "gemm_bf16_0x1x1", "gemm_bf16_1x2x3x4"] {
            assert!(
                select(&[unknown.to_owned()])
                    .unwrap_err()
                    .to_string()
                    .contains("no case starts with")
            );
        }
    }
}
