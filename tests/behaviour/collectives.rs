//! Positions, shared memory, barriers and shuffles.

use warpweft::{Dim3, f16, prelude::*};

use crate::gpu;

#[test]
fn every_thread_knows_where_it_is() {
    #[device]
    fn axes(position: Dim3) -> [usize; 3] {
        [position.x, position.y, position.z]
    }

    #[kernel]
    fn locate(out: &mut [[[usize; 3]; 5]]) {
        let (own, size, blocks) = (global_idx(), block_dim(), grid_dim());
        let i = (own.z * size.y * blocks.y + own.y) * size.x * blocks.x + own.x;
        out[i] = [
            axes(thread_idx()),
            axes(block_idx()),
            axes(size),
            axes(blocks),
            [lane_id(), warp_id(), 0],
        ];
    }

    let (gpu, blocks, size) = (gpu(), [2, 3, 2], [5, 7, 3]);
    let mut out = gpu.zeros(10 * 21 * 6).unwrap();
    gpu.launch(Grid::new(blocks, size), locate(&mut out)).unwrap();
    for (i, actual) in out.to_vec().unwrap().into_iter().enumerate() {
        let global = [i % 10, i / 10 % 21, i / 210];
        let [thread, block] = [usize::rem_euclid, usize::div_euclid]
            .map(|f| [0, 1, 2].map(|a| f(global[a], size[a])));
        let rank = (thread[2] * 7 + thread[1]) * 5 + thread[0];
        assert_eq!(actual, [thread, block, size, blocks, [rank % 32, rank / 32, 0]]);
    }
}

#[test]
fn shuffles_move_any_plain_data() {
    #[kernel]
    fn exchange(distance: usize, out: &mut [[u64; 6]]) {
        let lane = lane_id();
        let (wide, small, odd, half) = warp::shuffle_xor(
            ((lane as u64) << 40 | 7, -(lane as i8), lane % 2 == 1, f16::from(lane as u8)),
            5,
        );
        let mixed = wide + (small as i64 * -1000) as u64 + odd as u64 * 100 + half.to_f32() as u64;
        let [up, down] = [warp::shuffle_up(lane, distance), warp::shuffle_down(lane, distance)];
        let others = [
            up,
            down,
            warp::shuffle(lane, 3 * lane + 1),
            warp::sum(thread_idx().x),
            block::sum(lane),
        ];
        out[thread_idx().x] =
            core::array::from_fn(|i| if i == 0 { mixed } else { others[i - 1] as u64 });
    }

    let gpu = gpu();
    let mut out = gpu.zeros(96).unwrap();
    gpu.launch(Grid::new(1, 96), exchange(35, &mut out)).unwrap();
    for (thread, actual) in (0u64..).zip(out.to_vec().unwrap()) {
        let (lane, partner) = (thread % 32, (thread % 32) ^ 5);
        let mixed = (partner << 40 | 7) + partner * 1001 + partner % 2 * 100;
        let (up, down) =
            (lane.checked_sub(3).unwrap_or(lane), if lane < 29 { lane + 3 } else { lane });
        assert_eq!(
            actual,
            [mixed, up, down, (3 * lane + 1) % 32, 496 + 1024 * (thread / 32), 3 * 496]
        );
    }
}

#[test]
fn a_warp_meets_again_after_it_diverges() {
    #[kernel]
    fn count(out: &mut [u32]) {
        let (mut n, mut steps) = (thread_idx().x + 1, 0);
        while n != 1 {
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
        out[thread_idx().x] = warp::sum(steps);
    }

    let gpu = gpu();
    let mut out = gpu.zeros(32).unwrap();
    gpu.launch(Grid::new(1, 32), count(&mut out)).unwrap();
    let next = |&n: &u32| (n != 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    let total: usize = (1..=32).map(|n| std::iter::successors(Some(n), next).count() - 1).sum();
    assert_eq!(out.to_vec().unwrap(), [total as u32; 32]);
}

#[test]
fn barriers_stay_out_of_branches() {
    #[kernel]
    fn relay(out: &mut [u32]) {
        let (mut cells, t) = (shared::<[u32; 2]>(), thread_idx().x);
        if t == 0 {
            cells[0] = 4;
        }
        sync_block();
        let first = cells[0];
        if t == 0 {
            cells[1] = 5;
        }
        sync_block();
        out[t] = first * 10 + cells[1];
    }

    let gpu = gpu();
    let mut out = gpu.zeros(100).unwrap();
    gpu.launch(Grid::new(1, 100), relay(&mut out)).unwrap();
    assert_eq!(out.to_vec().unwrap(), [45; 100]);
}

#[test]
fn helpers_take_slices_in_any_memory() {
    #[device]
    fn total(values: &[u32]) -> u32 {
        values.iter().sum()
    }

    #[kernel]
    fn sum_one_of<const N: usize>(global: &[u32], out: &mut [u32]) {
        let (mut tile, t) = (shared::<[u32; N]>(), thread_idx().x);
        for i in (t..N).step_by(block_dim().x) {
            tile[i] = i as u32;
        }
        sync_block();
        let local = [t as u32; 3];
        out[t] = total([global, &tile[N - 4..], &local][t % 3]) + total(&tile[..2]);
    }

    let gpu = gpu();
    let (global, mut out) = (gpu.upload(&[100, 200]).unwrap(), gpu.zeros(3).unwrap());
    // This is 80 KB, which is more than a block gets without asking.
    gpu.launch(Grid::new(1, 3), sum_one_of::<20_000>(&global, &mut out)).unwrap();
    assert_eq!(out.to_vec().unwrap(), [301, 79_991, 7]);
}

#[test]
fn a_shuffle_needs_whole_warps() {
    #[kernel]
    fn total(out: &mut [u32]) {
        out[0] = warp::sum(1);
    }

    let gpu = gpu();
    let error =
        gpu.launch(Grid::new(1, 48), total(&mut gpu.zeros(1).unwrap())).unwrap_err().to_string();
    assert!(
        error.contains("the block has 48 threads") && error.contains("collectives.rs"),
        "{error}"
    );
}

#[test]
fn the_simulator_reports_collectives_that_only_some_threads_reach() {
    #[kernel]
    fn lopsided(use_barriers: bool, out: &mut [u32]) {
        match (use_barriers, thread_idx().x < 5) {
            (true, true) => sync_block(),
            (true, false) => out[0] = block::sum(1),
            (false, true) => out[0] = warp::sum(1),
            (false, false) => {}
        }
    }

    let simulator = Device::simulator();
    let mut out = simulator.zeros(1).unwrap();
    for use_barriers in [false, true] {
        let fault = crate::fault_of(&simulator, Grid::new(1, 64), lopsided(use_barriers, &mut out));
        assert!(fault.message().contains("only some lanes of the warp reach this"), "{fault}");
    }
}
