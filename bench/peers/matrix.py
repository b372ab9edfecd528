"""The GEMM and attention cases."""

import math
import re
from functools import partial

import matrix_triton as kernels
import native
import torch
import torch.nn.functional as F
from harness import Args, Case, Kernel, Peer, compiled, sweep
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

TOLERANCE = 4e-3
BATCH = 4
HEADS = 16
TMA_OPTIONS = "tile warps stages persistent"
LARGE_TILES = (
    ((128, 256, 64), 8, 4, True),
    ((128, 256, 64), 8, 3, True),
    ((128, 256, 64), 8, 4, False),
    ((256, 128, 64), 8, 4, False),
    ((128, 128, 64), 4, 3, False),
    ((128, 128, 64), 4, 5, True),
)
# These leave registers for a partial sum.
PROMOTING_TILES = (
    ((128, 128, 64), 8, 4, True),
    ((128, 128, 64), 8, 3, False),
    ((64, 128, 64), 4, 4, False),
)
SMALL_TILES = (
    ((64, 128, 128), 4, 4, False),
    ((64, 128, 64), 4, 6, False),
    ((128, 64, 128), 4, 4, False),
    ((128, 128, 64), 8, 5, False),
    ((64, 64, 128), 4, 3, False),
)
SKINNY_TILES = (
    ((16, 128, 128), 4, 5, False),
    ((16, 64, 256), 4, 3, False),
    ((16, 64, 128), 4, 5, False),
    ((16, 32, 256), 2, 3, False),
    ((64, 128, 128), 4, 4, False),
)


def _random(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def _product(a: Tensor, b: Tensor) -> Tensor:
    return a.double() @ b.double().t()


def _padded_product(a: Tensor, b: Tensor) -> Tensor:
    """Copies the operands to aligned sizes, multiplies, and copies the result back."""
    n, k = b.shape
    product = F.pad(a, (0, -k % 64)) @ F.pad(b, (0, -k % 64, 0, -n % 64)).t()
    return product[:, :n].contiguous()


def _triton_gemms(m: int, k: int) -> dict[str, Kernel]:
    if k % 8:
        tiles = ((128, 128, 32), 8, 3), ((128, 128, 64), 8, 3), ((128, 256, 32), 8, 3)
        return sweep(kernels.gemm_pointers, "tile warps stages", *tiles)
    configs = SKINNY_TILES if m <= 64 else SMALL_TILES if m <= 1024 else LARGE_TILES
    return sweep(kernels.gemm_tma, TMA_OPTIONS, *configs)


def _gemm(m: int, n: int, k: int) -> Case:
    def make() -> Args:
        return _random(m, k), _random(n, k), _random(m, n)

    def peers() -> list[Peer]:
        found = [
            Peer("torch (cuBLAS)", lambda a, b, out: torch.mm(a, b.t(), out=out)),
            Peer("cuBLASLt tuned", native.cublaslt_gemms(m, n, k)),
            Peer("Triton", _triton_gemms(m, k)),
        ]
        if k % 8:
            found.append(Peer("torch.compile", compiled(lambda a, b: a @ b.t())))
            found.append(Peer("torch.compile + pad", compiled(_padded_product)))
        return found

    return Case(
        f"gemm_bf16_{m}x{n}x{k}", "TFLOP/s", 2 * m * n * k, make, _product, TOLERANCE, peers
    )


def named(name: str) -> Case | None:
    """The case for a name such as `gemm_bf16_3000x5120x1536`, whatever its sizes."""
    found = re.fullmatch(r"gemm_(bf16|fp8|fp8_fast)_([1-9]\d*)x([1-9]\d*)x([1-9]\d*)", name)
    if not found:
        return None
    m, n, k = map(int, found.groups()[1:])
    return _gemm(m, n, k) if found[1] == "bf16" else _gemm_fp8(m, n, k, found[1] == "fp8_fast")


def _gemm_bias_gelu(n: int) -> Case:
    def make() -> Args:
        # Scaled so that the pre-activations land where GELU is curved.
        return _random(n, n), _random(n, n) / math.sqrt(n), _random(n), _random(n, n)

    def unfused(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
        return F.gelu(F.linear(a, b, bias), approximate="tanh")

    def fused(a: Tensor, b: Tensor, bias: Tensor, out: Tensor) -> Tensor:
        return torch._addmm_activation(bias, a, b.t(), use_gelu=True)

    def reference(*inputs: Tensor) -> Tensor:
        return unfused(*(tensor.double() for tensor in inputs))

    def peers() -> list[Peer]:
        return [
            Peer("torch unfused", lambda a, b, bias, out: unfused(a, b, bias)),
            Peer("torch fused", fused),
            Peer("torch.compile", compiled(unfused)),
            Peer("cuBLASLt tuned", native.cublaslt_gemms(n, n, n, bias_gelu=True)),
            Peer("Triton", _triton_gemms(n, n)),
        ]

    return Case(f"gemm_gelu_{n}x{n}x{n}", "TFLOP/s", 2 * n**3, make, reference, TOLERANCE, peers)


def _gemm_fp8(m: int, n: int, k: int, fast: bool) -> Case:
    """With `fast`, the tensor cores keep the whole sum. Otherwise they keep 128 of `k` at most."""

    def make() -> Args:
        a, b = (_random(rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
        return a, b, _random(m, n)

    def peers() -> list[Peer]:
        one = torch.ones((), device="cuda")

        def scaled_mm(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
            return torch._scaled_mm(a, b.t(), one, one, out_dtype=out.dtype, use_fast_accum=fast)

        tiles = LARGE_TILES if fast else PROMOTING_TILES
        configs = [((bm, bn, 2 * bk), *rest) for (bm, bn, bk), *rest in tiles]
        triton = partial(kernels.gemm_tma, imprecise_k=None if fast else 128)
        suffix = " fast accum" if fast else ""
        return [
            Peer("_scaled_mm" + suffix, scaled_mm),
            Peer("Triton" + suffix, sweep(triton, TMA_OPTIONS, *configs)),
        ]

    name = f"gemm_fp8{'_fast' if fast else ''}_{m}x{n}x{k}"
    return Case(name, "TFLOP/s", 2 * m * n * k, make, _product, 1e-2 if fast else TOLERANCE, peers)


def attention_case(dim: int, seq: int, causal: bool) -> Case:
    def make() -> Args:
        return tuple(_random(BATCH, HEADS, seq, dim) for _ in range(4))

    def reference(*inputs: Tensor) -> Tensor:
        future = torch.ones(seq, seq, dtype=torch.bool, device="cuda").triu(1)
        heads = []
        for q, k, v in zip(*(tensor.flatten(0, 1).double() for tensor in inputs), strict=True):
            scores = (q / math.sqrt(dim)) @ k.t()
            if causal:
                scores.masked_fill_(future, -math.inf)
            heads.append(scores.softmax(1) @ v)
        return torch.stack(heads).view(inputs[0].shape)

    def sdpa(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    def peers() -> list[Peer]:
        configs = (128, 128, 8, 3), (128, 128, 8, 2), (128, 64, 8, 3), (128, 64, 8, 2)
        configs_4 = (128, 64, 4, 3), (64, 64, 4, 3), (64, 64, 4, 2)
        kernel = partial(kernels.attention, causal=causal)
        return [
            Peer("SDPA cuDNN", partial(sdpa, SDPBackend.CUDNN_ATTENTION)),
            Peer("SDPA flash", partial(sdpa, SDPBackend.FLASH_ATTENTION)),
            Peer("Triton", sweep(kernel, "bm bn warps stages", *configs, *configs_4)),
        ]

    name = f"attention_d{dim}_{'causal' if causal else 'full'}_s{seq}"
    flops = (2 if causal else 4) * BATCH * HEADS * seq * seq * dim
    return Case(name, "TFLOP/s", flops, make, reference, 6e-3, peers)


CASES = [
    *(_gemm(n, n, n) for n in (1024, 2048, 4096, 8192)),
    _gemm(4096, 14336, 4096),
    _gemm(4096, 4096, 14336),
    _gemm(16, 14336, 4096),
    _gemm(4000, 4008, 4104),
    _gemm(4097, 4095, 4099),
    _gemm_bias_gelu(4096),
    _gemm_fp8(8192, 8192, 8192, fast=False),
    _gemm_fp8(8192, 8192, 8192, fast=True),
    *(
        attention_case(d, s, causal)
        for d in (128, 64)
        for causal in (False, True)
        for s in (4096, 8192)
    ),
]
