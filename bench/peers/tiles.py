"""The tile cases: the same plain loops in tuned Triton."""

import re
from dataclasses import replace
from functools import partial

import matrix
import torch
import triton
import triton.language as tl
from harness import Args, Case, Peer, sweep
from matrix_triton import Tile, tile_origin
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

SIZE = 4096
FORMS = ("", "_permuted", "_device_rows", "_odd_stride")
CONFIGS = (
    ((128, 256, 64), 8, 4),
    ((128, 256, 64), 8, 3),
    ((128, 128, 64), 4, 3),
    ((128, 128, 64), 8, 4),
    ((128, 256, 32), 8, 3),
    ((128, 128, 32), 8, 3),
)


@triton.jit
def _matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    count: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    a_stride: tl.tensor,
    b_row_stride: tl.tensor,
    b_column_stride: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    TMA: tl.constexpr,
    PERMUTED: tl.constexpr,
) -> None:
    top, left = tile_origin(tl.program_id(0), m, n, BM, BN)
    if count is not None:
        m = tl.load(count)
    rows = top + tl.arange(0, BM)[:, None]
    columns = left + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        if TMA:
            x = a.load([top, start])
            y = b.load([left, start]).T if PERMUTED else b.load([start, left])
        else:
            across = start + tl.arange(0, BK)[None, :]
            down = start + tl.arange(0, BK)[:, None]
            x = tl.load(a + rows * a_stride + across, (rows < m) & (across < k), 0.0)
            place = b + down * b_row_stride + columns * b_column_stride
            y = tl.load(place, (down < k) & (columns < n), 0.0)
        total = tl.dot(x, y, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def _launch(
    a: Tensor,
    b: Tensor,
    out: Tensor,
    *,
    count: Tensor | None,
    tile: Tile,
    warps: int,
    stages: int,
    tma: bool,
) -> Tensor:
    (m, k), n, (bm, bn, bk) = a.shape, b.shape[1], tile
    permuted = b.stride(0) == 1
    operands = [a, b]
    if tma:
        right = (b.t(), [bn, bk]) if permuted else (b, [bk, bn])
        operands = [TensorDescriptor.from_tensor(a, [bm, bk]), TensorDescriptor.from_tensor(*right)]
    numbers = (m, n, k, a.stride(0), *b.stride(), *tile, tma, permuted)
    blocks = triton.cdiv(m, bm) * triton.cdiv(n, bn)
    _matmul[(blocks,)](*operands, out, count, *numbers, num_warps=warps, num_stages=stages)
    return out


def _tile_matmul(name: str, form: str, m: int, n: int, k: int) -> Case:
    def random(rows: int, columns: int, odd: bool = False) -> Tensor:
        return torch.randn((rows, columns | odd), dtype=torch.bfloat16, device="cuda")[:, :columns]

    def make() -> Args:
        odd = form == "_odd_stride"
        b = random(n, k).t() if form == "_permuted" else random(k, n, odd)
        return random(m, k, odd), b, random(m, n)

    def peers() -> list[Peer]:
        count = torch.tensor([m], dtype=torch.int32, device="cuda")
        kernel = partial(_launch, count=count if form == "_device_rows" else None)
        ways = (False,) if form == "_odd_stride" else (False, True)
        configs = [(*config, tma) for config in CONFIGS for tma in ways]
        return [Peer("Triton", sweep(kernel, "tile warps stages tma", *configs))]

    def reference(a: Tensor, b: Tensor) -> Tensor:
        return a.double() @ b.double()

    return Case(name, "TFLOP/s", 2 * m * n * k, make, reference, matrix.TOLERANCE, peers)


def _tile_attention(name: str, length: int) -> Case:
    case = matrix.attention_case(128, length, causal=True)
    return replace(case, name=name, peers=lambda: [p for p in case.peers() if p.name == "Triton"])


def named(name: str) -> Case | None:
    """The case for a name such as `tile_matmul_permuted_3000x5120x1536`, whatever its sizes."""
    size = r"([1-9]\d*)"
    if found := re.fullmatch(rf"tile_matmul({'|'.join(FORMS)})_{size}x{size}x{size}", name):
        m, n, k = map(int, found.groups()[1:])
        return _tile_matmul(name, found[1], m, n, k)
    found = re.fullmatch(rf"tile_attention_s{size}", name)
    return _tile_attention(name, int(found[1])) if found else None


CASES = [
    *(_tile_matmul(f"tile_matmul{form}", form, SIZE, SIZE, SIZE) for form in FORMS),
    _tile_attention("tile_attention", SIZE),
]
