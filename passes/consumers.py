"""The compilers other than XLA: what each takes, and which of XLA's rewrites it makes too.

Their own rewrites are in `hazards/iree.py` and `hazards/litert.py`.
"""

from typing import NamedTuple


class Consumer(NamedTuple):
    title: str
    # By `Hazard.rewrite`. None if it cannot be run to find out: then, all of XLA's simplifier.
    shares: tuple[str, ...] | None
    floats: tuple[str, ...] | None = None  # The types that a guard may use, if not all.
    lacks: tuple[str, ...] = ()  # The kinds of op that a guard may not use.
    can_hide_constants: bool = True
    is_guarded_by_default: bool = False  # Whether `platform=any` covers it.


CONSUMERS = {
    # Examined: 3.14, with the llvm-cpu back end on x86-64.
    "iree": Consumer(
        "IREE",
        shares=(
            "x * convert(p) -> select(p, x, 0)",
            "a * b + c -> fma(a, b, c)",
            "f(a * b) -> the first step of f, merged with the multiply",
            "atan2(0, 0) -> NaN",
            "exp(NaN) -> undefined",
            "a ** 0.5 -> sqrt(a)",
            "reduce(x, init) over axes of length 1 -> x",
            "widen(narrow(x)) -> x",
            "narrow(f(x)), then g(widen(that)) -> g(f(x))",
            "dot(narrow(x), w) in a wider type -> dot(x, widen(w))",
        ),
        is_guarded_by_default=True,
    ),
    # Examined: litert-converter 0.5, and ai-edge-litert 2.4 and 2.5 with XNNPACK on x86-64.
    "litert": Consumer(
        "LiteRT",
        shares=(
            "x + 0 -> x",
            "a / c -> a * (1 / c)",
            "a / sqrt(b) -> a * rsqrt(b)",  # As L2_NORMALIZATION, which adds an epsilon.
            "dot(a, b) by a narrow algorithm -> dot(a, b)",
        ),
        floats=("f32",),  # It has no compare or select for f16, and no arithmetic for the rest.
        lacks=("bitcast_convert", "map", "optimization_barrier"),
    ),
    # stablehlo-coreml 0.1.6 and coremltools 9.0 were examined for what they convert, and no more.
    "coreml": Consumer(
        "Core ML",
        shares=None,
        floats=("f16", "f32"),
        lacks=("bitcast_convert", "map", "optimization_barrier"),
        can_hide_constants=False,  # Its converter folds every op whose operands are constants.
    ),
}
