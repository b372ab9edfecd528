"""Triton peers for the memory-bound cases. The 1-D ones need sizes divisible by the block."""

import torch
import triton
import triton.language as tl
from torch import Tensor

ALPHA = 2.5  # Also in cub_peers.cu.
EPSILON = 1e-6


@triton.jit
def _copy(x: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i))


def copy(x: Tensor, out: Tensor, *, block: int, warps: int) -> Tensor:
    _copy[(x.numel() // block,)](x, out, block, num_warps=warps)
    return out


@triton.jit
def _saxpy(
    x: tl.tensor, y: tl.tensor, out: tl.tensor, alpha: tl.tensor, BLOCK: tl.constexpr
) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, alpha * tl.load(x + i) + tl.load(y + i))


def saxpy(x: Tensor, y: Tensor, out: Tensor, *, block: int, warps: int) -> Tensor:
    _saxpy[(x.numel() // block,)](x, y, out, ALPHA, block, num_warps=warps)
    return out


@triton.jit
def _sum(x: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr, STEPS: tl.constexpr) -> None:
    i = tl.program_id(0) * (BLOCK * STEPS) + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for step in range(STEPS):
        total += tl.load(x + i + step * BLOCK, eviction_policy="evict_first")
    tl.store(out + tl.program_id(0), tl.sum(total))


def total(x: Tensor, out: Tensor, *, block: int, steps: int, warps: int) -> Tensor:
    parts = x.numel() // (block * steps)
    partial = torch.empty(parts, dtype=x.dtype, device=x.device)
    _sum[(parts,)](x, partial, block, steps, num_warps=warps)
    _sum[(1,)](partial, out, parts, 1, num_warps=16)
    return out


@triton.jit
def _publish(slot: tl.tensor, flag: tl.constexpr, value: tl.tensor) -> None:
    bits = value.to(tl.uint32, bitcast=True).to(tl.int64)
    tl.atomic_xchg(slot, bits | (flag << 32), sem="relaxed")


@triton.jit
def _scan(
    x: tl.tensor, out: tl.tensor, state: tl.tensor, BLOCK: tl.constexpr, WINDOW: tl.constexpr
) -> None:
    # Decoupled look-back. A state word is a value under a flag: 0 not ready, 1 the tile's own
    # sum, 2 its inclusive prefix. WINDOW is the thread count, so each word is read by one thread.
    NONE: tl.constexpr = -2 * WINDOW
    tile = tl.program_id(0)
    i = tile * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    own = tl.sum(values)
    _publish(state + tile, 1, own)
    prefix = tl.zeros_like(own)
    end = tile
    polls = 0
    while (end > 0) & (polls < 100_000):  # Bounded: a bug fails the check instead of hanging.
        j = end - WINDOW + tl.arange(0, WINDOW)
        word = tl.load(state + j, mask=j >= 0, other=2 << 32, volatile=True)
        flag = (word >> 32).to(tl.int32)
        stop = tl.max(tl.where(flag == 1, NONE, 2 * j + (flag >> 1)))
        if (stop == NONE) | ((stop & 1) == 1):
            sums = word.to(tl.int32).to(values.dtype, bitcast=True)
            prefix += tl.sum(tl.where(j >= stop >> 1, sums, 0))
            end = tl.where(stop == NONE, end - WINDOW, 0)
        polls += 1
    _publish(state + tile, 2, prefix + own)
    tl.store(out + i, tl.cumsum(values) + prefix)


def scan(x: Tensor, out: Tensor, *, block: int, warps: int) -> Tensor:
    tiles = x.numel() // block
    state = torch.zeros(tiles, dtype=torch.int64, device=x.device)
    _scan[(tiles,)](x, out, state, block, 32 * warps, num_warps=warps)
    return out


@triton.jit
def _histogram(x: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr, STEPS: tl.constexpr) -> None:
    i = tl.program_id(0) * (BLOCK * STEPS) + tl.arange(0, BLOCK)
    counts = tl.zeros((256,), tl.int32)
    for step in range(STEPS):
        counts += tl.histogram(tl.load(x + i + step * BLOCK).to(tl.int32), 256)
    tl.atomic_add(out + tl.arange(0, 256), counts, sem="relaxed")


def histogram(x: Tensor, out: Tensor, *, block: int, steps: int, warps: int) -> Tensor:
    out.zero_()
    _histogram[(x.numel() // (block * steps),)](x, out, block, steps, num_warps=warps)
    return out


@triton.jit
def _transpose(
    x: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    cols: tl.tensor,
    BR: tl.constexpr,
    BC: tl.constexpr,
    DOWN: tl.constexpr,
) -> None:
    r = tl.program_id(0 if DOWN else 1) * BR + tl.arange(0, BR)[:, None]
    c = tl.program_id(1 if DOWN else 0) * BC + tl.arange(0, BC)[None, :]
    inside = (r < rows) & (c < cols)
    tl.store(out + c * rows + r, tl.load(x + r * cols + c, mask=inside), mask=inside)


def transpose(x: Tensor, out: Tensor, *, br: int, bc: int, warps: int, down: bool) -> Tensor:
    rows, cols = x.shape
    grid = triton.cdiv(rows, br), triton.cdiv(cols, bc)
    _transpose[grid if down else grid[::-1]](x, out, rows, cols, br, bc, down, num_warps=warps)
    return out


@triton.jit
def _softmax(x: tl.tensor, out: tl.tensor, COLS: tl.constexpr) -> None:
    i = tl.program_id(0) * COLS + tl.arange(0, COLS)
    row = tl.load(x + i).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(out + i, weights * (1.0 / tl.sum(weights)))


def softmax(x: Tensor, out: Tensor, *, warps: int) -> Tensor:
    """Holds a whole row, whose length is a power of two, in registers."""
    _softmax[(x.shape[0],)](x, out, x.shape[1], num_warps=warps)
    return out


@triton.jit
def _softmax_online(x: tl.tensor, out: tl.tensor, cols: tl.tensor, GROUPS: tl.constexpr) -> None:
    # The 16-byte-aligned middle of the row is read in groups of 8; the two edges are gathered.
    LOW: tl.constexpr = -1e30
    start = tl.program_id(0) * cols
    end = start + cols
    first, last = (start + 7) // 8 * 8, end // 8 * 8
    lane = tl.arange(0, 16)
    edge = tl.where(lane < 8, start + lane, last + lane - 8)
    on_edge = tl.where(lane < 8, edge < first, edge < end)
    edges = tl.load(x + edge, mask=on_edge, other=float("-inf")).to(tl.float32)
    chunk = tl.arange(0, GROUPS)[:, None] * 8 + tl.arange(0, 8)[None, :]
    steps = tl.cdiv(last - first, GROUPS * 8)

    peaks = tl.full((GROUPS,), LOW, tl.float32)
    sums = tl.zeros((GROUPS,), tl.float32)
    for step in range(steps):
        i = first + step * (GROUPS * 8) + chunk
        v = tl.load(x + i, i < last, float("-inf"), eviction_policy="evict_last").to(tl.float32)
        higher = tl.maximum(peaks, tl.max(v, 1))
        sums = sums * tl.exp(peaks - higher) + tl.sum(tl.exp(v - higher[:, None]), 1)
        peaks = higher
    peak = tl.maximum(tl.max(peaks), tl.max(edges))
    scale = 1.0 / (tl.sum(sums * tl.exp(peaks - peak)) + tl.sum(tl.exp(edges - peak)))

    tl.store(out + edge, tl.exp(edges - peak) * scale, mask=on_edge)
    for step in range(steps):  # Backwards: the end of the row is likeliest to be in cache.
        i = first + (steps - 1 - step) * (GROUPS * 8) + chunk
        v = tl.load(x + i, i < last, eviction_policy="evict_first").to(tl.float32)
        tl.store(out + i, tl.exp(v - peak) * scale, i < last, eviction_policy="evict_first")


def softmax_online(x: Tensor, out: Tensor, *, block: int, warps: int) -> Tensor:
    """Reads each row twice, the second time mostly from L2."""
    _softmax_online[(x.shape[0],)](x, out, x.shape[1], block // 8, num_warps=warps)
    return out


@triton.jit
def _rmsnorm(
    x: tl.tensor, weight: tl.tensor, out: tl.tensor, epsilon: tl.tensor, COLS: tl.constexpr
) -> None:
    c = tl.arange(0, COLS)
    i = tl.program_id(0) * COLS + c
    row = tl.load(x + i).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / COLS + epsilon)
    tl.store(out + i, row * scale * tl.load(weight + c).to(tl.float32))


def rmsnorm(x: Tensor, weight: Tensor, out: Tensor, *, warps: int) -> Tensor:
    _rmsnorm[(x.shape[0],)](x, weight, out, EPSILON, x.shape[1], num_warps=warps)
    return out
