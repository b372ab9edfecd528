//! Capturing work, and replaying it.

use warpweft::{Error, prelude::*};
use warpweft_kernels::{Sum, scan};

use crate::{
    gpu,
    streams::{delay, late_increment},
};

#[test]
fn a_graph_runs_only_when_replayed_and_sees_the_buffers_as_they_are_then() -> Result<(), Error> {
    let gpu = gpu();
    let (other, mut x, mut totals) = (gpu.stream()?, gpu.upload(&[1u32; 64])?, gpu.zeros(64)?);
    let graph = gpu.capture(|gpu| {
        let mut more = gpu.scratch(64)?;
        gpu.launch(Grid::cover(64), late_increment(delay(gpu), &x, &mut more))?;
        scan(gpu, Sum, &more, &mut totals)?;
        gpu.copy(&more, &mut x)
    })?;
    assert_eq!([x.to_vec()?, totals.to_vec()?], [[1; 64], [0; 64]]);
    gpu.replay(&graph).and_then(|()| other.replay(&graph))?;
    assert_eq!((x.to_vec()?, totals.to_vec()?[63]), (vec![3; 64], 3 * 64));
    gpu.write(&[9; 64], &mut x).and_then(|()| other.replay(&graph))?;
    assert_eq!(totals.to_vec()?, Vec::from_iter((1..=64).map(|i| 10 * i)));
    gpu.replay(&gpu.capture(|_| Ok(()))?)
}

#[test]
fn a_graph_keeps_its_buffers_and_reuses_its_scratch() -> Result<(), Error> {
    let gpu = gpu();
    let (mut out, before) = (gpu.zeros(64)?, gpu.memory_use()?.used);
    let input = gpu.upload(&[4; 1024])?;
    let graph = gpu.capture(|gpu| {
        (0..50).try_for_each(|_| gpu.zeros::<u32>(1024).map(drop))?;
        gpu.launch(Grid::cover(64), late_increment(delay(gpu), &input, &mut out))
    })?;
    drop(input);
    gpu.sync()?;
    assert_eq!(gpu.memory_use()?.used, before + 2 * 4096);
    gpu.stream()?.replay(&graph)?;
    drop(graph);
    let _later = [gpu.zeros::<u32>(1024)?, gpu.zeros(1024)?];
    assert_eq!(out.to_vec()?, [5; 64]);
    gpu.sync()?;
    assert_eq!(gpu.memory_use()?.used, before + 2 * 4096);
    Ok(())
}

#[test]
fn a_fault_in_a_graph_reaches_the_thread_that_replays_it() -> Result<(), Error> {
    let gpu = gpu();
    let (short, mut out) = (gpu.zeros(1)?, gpu.zeros(64)?);
    let graph =
        gpu.capture(|gpu| gpu.launch(Grid::cover(64), late_increment(0, &short, &mut out)))?;
    let replay = || gpu.replay(&graph).and_then(|()| out.to_vec()).unwrap_err().to_string();
    assert!(replay().contains("the len is 1 but"));
    assert!(
        std::thread::scope(|scope| scope.spawn(replay).join().unwrap())
            .contains("the len is 1 but")
    );
    assert!(gpu.sync().is_err());

    // It does so even if the thread that captured it waits first.
    let turn = std::sync::Barrier::new(2);
    let replay_and_pause = || {
        gpu.replay(&graph)?;
        (0..2).for_each(|_| _ = turn.wait());
        out.to_vec()
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(replay_and_pause);
        turn.wait();
        let first = gpu.sync();
        turn.wait();
        assert!(first.is_err() && other.join().unwrap().is_err());
    });
    Ok(())
}

#[test]
fn what_a_graph_cannot_do_is_refused() -> Result<(), Error> {
    let gpu = gpu();
    let (mut x, mut kept) = (gpu.zeros::<u32>(4)?, None);
    let error = |captured: Result<_, Error>| captured.map(drop).unwrap_err().to_string();
    assert!(error(gpu.capture(Device::sync)).starts_with("a graph cannot wait"));
    assert!(
        error(gpu.capture(|gpu| gpu.write(&[1; 4], &mut x)))
            .starts_with("a graph cannot copy from the host")
    );
    assert!(
        error(gpu.capture(|gpu| gpu.fill(1, &mut x).and_then(|()| x.to_vec().map(drop))))
            .contains("has not run yet")
    );
    let graph = gpu.capture(|gpu| {
        kept = Some(gpu.clone());
        Ok(())
    })?;
    assert_eq!(
        kept.unwrap().fill(1, &mut x).unwrap_err().to_string(),
        "this handle's capture has ended"
    );
    assert!(Device::simulator().replay(&graph).is_err());
    assert_eq!(x.to_vec()?, [0; 4]);
    Ok(())
}
