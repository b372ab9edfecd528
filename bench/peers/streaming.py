"""The memory-bound cases. Rates count each input read once and each output written once."""

import re
from collections.abc import Callable
from typing import Any

import native
import streaming_triton as kernels
import torch
import torch.nn.functional as F
from harness import Args, Case, Kernel, Peer, compiled, sweep
from streaming_triton import ALPHA, EPSILON
from torch import Tensor

N = 1 << 28
BF16_TOLERANCE = 4e-3
ELEMENTWISE = (512, 4), (1024, 4), (1024, 8), (2048, 8), (2048, 16), (4096, 8)


def _random(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def _with_output(*inputs: Tensor) -> Args:
    return *inputs, torch.empty_like(inputs[0])


def _cupy(function: Callable[..., Any]) -> Peer:
    """`function` takes the cupy module and the arrays; None means it filled the last one."""

    def kernel(*args: Tensor) -> Tensor:
        import cupy

        result = function(cupy, *(cupy.asarray(arg) for arg in args))
        return args[-1] if result is None else torch.as_tensor(result, device="cuda")

    return Peer("CuPy", kernel, graph=False)


def _copy() -> Case:
    def peers() -> list[Peer]:
        return [
            Peer("torch (memcpy)", lambda x, out: out.copy_(x), graph=False),
            Peer("CUB", native.cub("copy_f32")),
            Peer("Triton", sweep(kernels.copy, "block warps", *ELEMENTWISE)),
        ]

    return Case("copy_f32", "GB/s", 8 * N, lambda: _with_output(_random(N)), lambda x: x, 0, peers)


def _saxpy() -> Case:
    def make() -> Args:
        return _with_output(_random(N), _random(N))

    def reference(x: Tensor, y: Tensor) -> Tensor:
        return ALPHA * x.double() + y

    def fused(cupy: Any, x: Any, y: Any, out: Any) -> None:
        cupy.ElementwiseKernel("T x, T y", "T out", f"out = {ALPHA}f * x + y")(x, y, out)

    def peers() -> list[Peer]:
        return [
            Peer("torch", lambda x, y, out: torch.add(y, x, alpha=ALPHA, out=out)),
            Peer("torch.compile", compiled(lambda x, y: ALPHA * x + y)),
            Peer("CUB", native.cub("saxpy_f32")),
            _cupy(fused),
            Peer("Triton", sweep(kernels.saxpy, "block warps", *ELEMENTWISE)),
        ]

    return Case("saxpy_f32", "GB/s", 12 * N, make, reference, 1e-6, peers)


def _sum() -> Case:
    def make() -> Args:
        return torch.rand(N, device="cuda"), torch.empty((), device="cuda")

    def peers() -> list[Peer]:
        configs = (2048, 8, 8), (4096, 4, 8), (4096, 16, 8), (8192, 4, 16), (8192, 16, 16)
        return [
            Peer("torch", lambda x, out: torch.sum(x, 0, out=out)),
            Peer("torch.compile", compiled(lambda x: x.sum())),
            Peer("CUB", native.cub("sum_f32")),
            _cupy(lambda cupy, x, out: x.sum()),
            Peer("Triton", sweep(kernels.total, "block steps warps", *configs)),
        ]

    return Case("sum_f32", "GB/s", 4 * N, make, lambda x: x.double().sum(), 1e-5, peers)


def _scan(name: str, draw: Callable[[], Tensor], tolerance: float) -> Case:
    def make() -> Args:
        return _with_output(draw())

    def peers() -> list[Peer]:
        configs = (4096, 4), (8192, 4), (8192, 8), (16384, 8), (16384, 16)
        return [
            Peer("torch", lambda x, out: torch.cumsum(x, 0, dtype=x.dtype, out=out)),
            Peer("torch.compile", compiled(lambda x: x.cumsum(0, dtype=x.dtype))),
            Peer("CUB", native.cub(name)),
            _cupy(lambda cupy, x, out: cupy.cumsum(x, dtype=x.dtype)),
            Peer("Triton", sweep(kernels.scan, "block warps", *configs)),
        ]

    return Case(name, "GB/s", 8 * N, make, lambda x: x.double().cumsum(0), tolerance, peers)


def _histogram(name: str, zeros: float = 0.0) -> Case:
    def make() -> Args:
        x = torch.randint(256, (N,), dtype=torch.uint8, device="cuda")
        if zeros:
            x[torch.rand(N, device="cuda") < zeros] = 0
        return x, torch.empty(256, dtype=torch.int32, device="cuda")

    def reference(x: Tensor) -> Tensor:
        return torch.stack([torch.count_nonzero(x == value) for value in range(256)])

    def peers() -> list[Peer]:
        configs = (512, 64, 1), (2048, 32, 4), (4096, 16, 4), (4096, 16, 8)
        return [
            Peer("torch", lambda x, out: torch.bincount(x, minlength=256), graph=False),
            Peer("CUB", native.cub("histogram_u8")),
            _cupy(lambda cupy, x, out: cupy.bincount(x, minlength=256)),
            Peer("Triton", sweep(kernels.histogram, "block steps warps", *configs)),
        ]

    return Case(name, "GB/s", N, make, reference, 0, peers)


def _transpose(rows: int, cols: int) -> Case:
    def make() -> Args:
        return _random(rows, cols), torch.empty(cols, rows, device="cuda")

    def peers() -> list[Peer]:
        tiles = (64, 64, 16), (128, 32, 8), (128, 64, 16), (256, 32, 16), (256, 64, 32)
        configs = [(*tile, down) for tile in tiles for down in (False, True)]
        return [
            Peer("torch", lambda x, out: out.copy_(x.t())),
            Peer("torch.compile", compiled(lambda x: x.t().contiguous())),
            Peer("cuBLAS geam", native.cublas_transpose),
            _cupy(lambda cupy, x, out: cupy.copyto(out, x.T)),
            Peer("Triton", sweep(kernels.transpose, "br bc warps down", *configs)),
        ]

    return Case(f"transpose_f32_{rows}x{cols}", "GB/s", 8 * rows * cols, make, torch.t, 0, peers)


def _softmax(rows: int, cols: int) -> Case:
    def make() -> Args:
        return _with_output(_random(rows, cols, dtype=torch.bfloat16))

    def reference(x: Tensor) -> Tensor:
        return x.double().softmax(1)

    def peers() -> list[Peer]:
        variants: dict[str, Kernel] = {}
        if cols.bit_count() == 1:
            warps = (4, 8, 16) if cols <= 8192 else (8, 16, 32)
            variants |= sweep(kernels.softmax, "warps", *zip(warps, strict=False))
        if cols > 8192:
            configs = (8192, 16), (16384, 16), (8192, 32), (16384, 32), (32768, 32)
            variants |= sweep(kernels.softmax_online, "block warps", *configs)
        return [
            Peer("torch", lambda x, out: torch.softmax(x, 1)),
            Peer("torch.compile", compiled(lambda x: torch.softmax(x, 1))),
            Peer("Triton", variants),
        ]

    name = f"softmax_bf16_{rows}x{cols}"
    return Case(name, "GB/s", 4 * rows * cols, make, reference, BF16_TOLERANCE, peers)


def _rmsnorm(rows: int, cols: int) -> Case:
    def make() -> Args:
        dtype = torch.bfloat16
        return _with_output(_random(rows, cols, dtype=dtype), _random(cols, dtype=dtype))

    def reference(x: Tensor, weight: Tensor) -> Tensor:
        x = x.double()
        return x * (x.square().mean(1, keepdim=True) + EPSILON).rsqrt() * weight

    def eager(x: Tensor, weight: Tensor) -> Tensor:
        return F.rms_norm(x, (cols,), weight, EPSILON)

    def peers() -> list[Peer]:
        return [
            Peer("torch", lambda x, weight, out: eager(x, weight)),
            Peer("torch.compile", compiled(eager)),
            Peer("Triton", sweep(kernels.rmsnorm, "warps", (4,), (8,), (16,), (32,))),
        ]

    name = f"rmsnorm_bf16_{rows}x{cols}"
    return Case(name, "GB/s", 4 * rows * cols + 2 * cols, make, reference, BF16_TOLERANCE, peers)


def named(name: str) -> Case | None:
    """A two-dimensional case with any sizes."""
    makers = {"transpose_f32": _transpose, "softmax_bf16": _softmax, "rmsnorm_bf16": _rmsnorm}
    match = re.fullmatch(rf"({'|'.join(makers)})_([1-9]\d*)x([1-9]\d*)", name)
    return makers[match[1]](int(match[2]), int(match[3])) if match else None


CASES = [
    _copy(),
    _saxpy(),
    _sum(),
    _scan("scan_i32", lambda: torch.randint(-100, 101, (N,), dtype=torch.int32, device="cuda"), 0),
    _scan("scan_f32", lambda: _random(N), 1e-4),
    _histogram("histogram_u8"),
    _histogram("histogram_u8_skewed", zeros=0.9),
    _transpose(8192, 8192),
    _transpose(8191, 8193),
    _softmax(16384, 4096),
    _softmax(4096, 32768),
    _softmax(8192, 50257),
    _rmsnorm(16384, 4096),
    _rmsnorm(16384, 8192),
]
