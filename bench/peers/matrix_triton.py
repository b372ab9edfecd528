"""Triton peers for GEMM (C[m,n] = A[m,k] B[n,k]^T) and attention."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

Tile = tuple[int, int, int]


@triton.jit
def tile_origin(
    tile: tl.tensor, m: tl.tensor, n: tl.tensor, BM: tl.constexpr, BN: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    # Tiles are visited in bands of GROUP rows, so that concurrent ones share operands in L2.
    GROUP: tl.constexpr = 2048 // BM
    band_tiles = GROUP * tl.cdiv(n, BN)
    top = tile // band_tiles * GROUP
    height = tl.minimum(tl.cdiv(m, BM) - top, GROUP)
    return (top + tile % band_tiles % height) * BM, tile % band_tiles // height * BN


@triton.jit
def _store(c: tl.tensor, bias: tl.tensor, row: tl.tensor, col: tl.tensor, acc: tl.tensor) -> None:
    if bias is not None:
        acc += tl.load(bias + col + tl.arange(0, acc.shape[1])).to(tl.float32)[None, :]
        inner = acc * (0.7978845608 + 0.0356774081 * acc * acc)
        tanh = tl.inline_asm_elementwise(
            "tanh.approx.f32 $0, $1;", "=f,f", [inner], tl.float32, is_pure=True, pack=1
        )
        acc = 0.5 * acc * (1.0 + tanh)
    c.store([row, col], acc.to(tl.bfloat16))


@triton.jit
def _gemm_tile(
    a: tl.tensor,
    b: tl.tensor,
    row: tl.tensor,
    col: tl.tensor,
    k: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    IMPRECISE_K: tl.constexpr,
) -> tl.tensor:
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(k, BK)):
        left, right = a.load([row, step * BK]), b.load([col, step * BK]).T
        acc = tl.dot(left, right, acc, max_num_imprecise_acc=IMPRECISE_K)
    return acc


@triton.jit
def _gemm_tma(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    bias: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SMS: tl.constexpr,
    IMPRECISE_K: tl.constexpr,
) -> None:
    if SMS == 0:
        row, col = tile_origin(tl.program_id(0), m, n, BM, BN)
        _store(c, bias, row, col, _gemm_tile(a, b, row, col, k, BM, BN, BK, IMPRECISE_K))
    else:
        # The epilogue keeps its own tile counter, which lets the flattened loop pipeline.
        done = tl.program_id(0) - SMS
        for tile in tl.range(tl.program_id(0), tl.cdiv(m, BM) * tl.cdiv(n, BN), SMS, flatten=True):
            row, col = tile_origin(tile, m, n, BM, BN)
            acc = _gemm_tile(a, b, row, col, k, BM, BN, BK, IMPRECISE_K)
            done += SMS
            row, col = tile_origin(done, m, n, BM, BN)
            left, right = acc.reshape(BM, 2, BN // 2).permute(0, 2, 1).split()
            _store(c, bias, row, col, left)
            _store(c, bias, row, col + BN // 2, right)


def gemm_tma(
    *args: Tensor,
    tile: Tile,
    warps: int,
    stages: int,
    persistent: bool,
    imprecise_k: int | None = None,
) -> Tensor:
    """Takes (a, b, out), or (a, b, bias, out) for bias + GELU. Rows must be 16-byte aligned.

    With 8-bit floats, `imprecise_k` is how much of `k` the tensor cores may sum at a time.
    """
    a, b, out = args[0], args[1], args[-1]
    bias = args[2] if len(args) == 4 else None
    (m, k), n, (bm, bn, bk) = a.shape, b.shape[0], tile
    tiles = triton.cdiv(m, bm) * triton.cdiv(n, bn)
    sms = torch.cuda.get_device_properties(0).multi_processor_count if persistent else 0
    descriptors = (
        TensorDescriptor.from_tensor(a, [bm, bk]),
        TensorDescriptor.from_tensor(b, [bn, bk]),
        TensorDescriptor.from_tensor(out, [bm, bn // 2 if persistent else bn]),
    )
    _gemm_tma[(min(tiles, sms or tiles),)](
        *descriptors, bias, m, n, k, *tile, sms, imprecise_k, num_warps=warps, num_stages=stages
    )
    return out


@triton.jit
def _gemm_pointers(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    row, col = tile_origin(tl.program_id(0), m, n, BM, BN)
    rows, cols = row + tl.arange(0, BM)[:, None], col + tl.arange(0, BN)[None, :]
    depth = tl.arange(0, BK)
    a += rows % m * k + depth[None, :]
    b += cols % n * k + depth[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(k, BK)):
        inside = depth < k - step * BK
        acc = tl.dot(tl.load(a, inside[None, :], 0.0), tl.load(b, inside[:, None], 0.0), acc)
        a += BK
        b += BK
    tl.store(c + rows * n + cols, acc, (rows < m) & (cols < n))


def gemm_pointers(
    a: Tensor, b: Tensor, out: Tensor, *, tile: Tile, warps: int, stages: int
) -> Tensor:
    (m, k), n = a.shape, b.shape[0]
    tiles = triton.cdiv(m, tile[0]) * triton.cdiv(n, tile[1])
    _gemm_pointers[(tiles,)](a, b, out, m, n, k, *tile, num_warps=warps, num_stages=stages)
    return out


@triton.jit
def _attend(
    acc: tl.tensor,
    peak: tl.tensor,
    mass: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    base: tl.tensor,
    rows: tl.tensor,
    lo: tl.tensor,
    hi: tl.tensor,
    scale: tl.tensor,
    BN: tl.constexpr,
    MASK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    for col in range(lo, hi, BN):
        scores = tl.dot(q, k.load([base + col, 0]).T)
        if MASK:
            scores = tl.where(rows[:, None] >= col + tl.arange(0, BN)[None, :], scores, -1e30)
        higher = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - higher[:, None])
        decay = tl.exp2(peak - higher)
        mass = mass * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(tl.bfloat16), v.load([base + col, 0]), acc * decay[:, None])
        peak = higher
    return acc, peak, mass


@triton.jit
def _attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    seq: tl.tensor,
    scale: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
) -> None:
    row = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM  # The longest causal rows go first.
    base = tl.program_id(1) * seq
    rows = row + tl.arange(0, BM)
    query = q.load([base + row, 0])
    acc = tl.zeros((BM, D), tl.float32)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    mass = tl.zeros((BM,), tl.float32)
    end = row if CAUSAL else seq
    acc, peak, mass = _attend(acc, peak, mass, query, k, v, base, rows, 0, end, scale, BN, False)
    if CAUSAL:
        acc, peak, mass = _attend(
            acc, peak, mass, query, k, v, base, rows, row, row + BM, scale, BN, True
        )
    out.store([base + row, 0], (acc / mass[:, None]).to(tl.bfloat16))


def attention(*args: Tensor, causal: bool, bm: int, bn: int, warps: int, stages: int) -> Tensor:
    """Takes (q, k, v, out), each [batch, heads, seq, dim] with seq divisible by bm, bm by bn."""
    batch, heads, seq, dim = args[0].shape
    descriptors = [
        TensorDescriptor.from_tensor(tensor.view(batch * heads * seq, dim), [rows, dim])
        for tensor, rows in zip(args, (bm, bn, bn, bm), strict=True)
    ]
    scale = math.log2(math.e) / math.sqrt(dim)
    _attention[(seq // bm, batch * heads)](
        *descriptors, seq, scale, bm, bn, dim, causal, num_warps=warps, num_stages=stages
    )
    return args[-1]
