"""Prints core/src/library/math/constants.rs. It needs mpmath."""

from collections.abc import Callable

import mpmath
from mpmath import mpf

mpmath.mp.prec = 1400


def fit(name: str, doc: str, kind: str, f: Callable[[mpf], mpf], span: list[float], n: int) -> None:
    """Prints the Chebyshev fit of `f` over `span`, from the constant term up."""
    with mpmath.workprec(200):
        terms = reversed(mpmath.chebyfit(f, span, n))
    digits = ", ".join(repr(float(t)) if kind == "f64" else f"{float(t):.8e}" for t in terms)
    print(f"\n/// {doc}, for `t` from {span[0]} to {span[1]}.")
    print(f"pub const {name}: [{kind}; {n}] = [{digits}];")


def split(name: str, doc: str, value: mpf, bits: int, count: int) -> None:
    """Prints `value` as a sum of floats with `bits` of precision."""
    parts = []
    for _ in range(count):
        with mpmath.workprec(bits):
            part = +value
        parts.append(repr(float(part)) if bits == 53 else f"{float(part):.8e}")
        value -= part
    print(f"\n/// {doc}, as a sum.")
    print(f"pub const {name}: [f{64 if bits == 53 else 32}; {count}] = [{', '.join(parts)}];")


def scaled_erfc(t: mpf) -> mpf:
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mpmath.exp(x * x) * mpmath.erfc(x)


def main() -> None:
    print("//! Constants for the float functions, as `scripts/fit_polynomials.py` prints them.\n")
    print("#![allow(clippy::excessive_precision, clippy::approx_constant)]")
    split("LN_2", "ln 2", +mpmath.ln2, 53, 2)
    split("LOG2_E", "1 / ln 2", 1 / mpmath.ln2, 53, 2)
    split("LOG10_E", "1 / ln 10", 1 / mpmath.ln10, 53, 2)
    split("HALF_PI", "π / 2", mpmath.pi / 2, 53, 3)
    split("TWO_OVER_ROOT_PI", "2 / √π", 2 / mpmath.sqrt(mpmath.pi), 53, 2)
    split("SINGLE_LN_2", "ln 2", +mpmath.ln2, 24, 2)
    split("SINGLE_LOG2_E", "1 / ln 2", 1 / mpmath.ln2, 24, 2)
    split("SINGLE_HALF_PI", "π / 2", mpmath.pi / 2, 24, 3)

    bits = int(2 / mpmath.pi * 2 ** (64 * 19))
    words = ", ".join(f"{bits >> (64 * i) & (2**64 - 1):#021_x}" for i in reversed(range(20)))
    print("\n/// The binary digits of 2 / π, after a word of zeros.")
    print(f"pub const TWO_OVER_PI_BITS: [u64; 20] = [{words}];")

    doc = "`(1 + 2x) exp(x²) erfc(x)` with `x = 4 (1 + t) / (1 - t)`"
    fit("SCALED_ERFC", doc, "f64", scaled_erfc, [-1.0, 0.75], 25)
    doc = "`(ln(1 + t) - t) / t²`"
    fit("SINGLE_LN", doc, "f32", lambda t: (mpmath.log1p(t) - t) / t**2, [-0.293, 0.415], 10)
    doc = "`(tanh(√t) / √t - 1) / t`"
    fit("SINGLE_TANH", doc, "f32", lambda t: (mpmath.tanh(t**0.5) / t**0.5 - 1) / t, [0, 0.36], 5)
    doc = "`erf(√t) / √t - 1`"
    fit("SINGLE_ERF", doc, "f32", lambda t: mpmath.erf(t**0.5) / t**0.5 - 1, [0, 1.0], 7)
    doc = "`ln(erfc(t + 1))`"
    fit("SINGLE_LN_ERFC", doc, "f32", lambda t: mpmath.ln(mpmath.erfc(t + 1)), [0, 3.0], 10)


if __name__ == "__main__":
    main()
