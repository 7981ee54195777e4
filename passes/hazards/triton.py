"""XLA:GPU gives matmuls and row reductions to Triton, with the elementwise ops around them."""

import math
from collections.abc import Iterator

from jaxlib.mlir import ir

from sanopt.passes.analysis.facts import CONSTANT, SHORT_MATMUL
from sanopt.passes.analysis.fp_class import FPClass
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.analysis.scaled_fp8 import is_clamped
from sanopt.passes.guards.requests import Guard, Rewrite, is_marked, mark
from sanopt.passes.hazard import Example, Hazard, Severity, hide
from sanopt.passes.hazards.precision import in_f32
from sanopt.passes.hazards.signed_zeros import AVOID_ZERO_DIVISORS
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.floats import format_named
from sanopt.passes.ir.ops import Trait, has, kinds_with
from sanopt.passes.ir.types import Value, element
from sanopt.passes.xla import Stage

# The formats that Triton takes, and the test for a size that overflows each. Ties round to even.
_OVERFLOWS = {"f8E4M3FN": ("GT", "464.0"), "f8E5M2": ("GE", "61440.0")}
_OVERFLOWING = kinds_with(Trait.ELEMENTWISE) & kinds_with(Trait.ROUNDS) | {"dot_general"}


def _saturated(node: Node, analysis: Analyses) -> Iterator[Guard]:
    format, source = node.type.element, node.inputs[0]
    is_mended = format == "f8E5M2" and analysis.target.is_since("0.12")
    if format not in _OVERFLOWS or is_mended or not analysis.accumulates:
        return
    if node.op.regions or not (has(node.op, Trait.ELEMENTWISE) or "dot_general" in node.lowers_to):
        return
    if node.is_in_combiner:
        return  # A collective's body must stay one op.
    if node.kind != "convert":
        yield Rewrite(node, in_f32)
        return
    fits = source.type.element in ("i1", format) or is_clamped(source, format_named(format).largest)
    if not (fits or source.type.is_complex or is_marked(node, "overflow_kept")):
        yield Rewrite(node, _with_overflow)


def _with_overflow(builder: Builder, op: ir.Operation) -> list[Value]:
    """convert(x) -> select(x overflows, the bits of a NaN or an Inf, bits(convert(x)))"""
    format = format_named(str(element(op.result)))
    direction, limit = _OVERFLOWS[format.name]
    size = builder.elementwise("abs", builder.convert(op.operands[0], ir.F32Type.get()))
    bits = builder.bits_for_test(mark(builder.copy(op), "overflow_kept"))
    overflowed = builder.elementwise(
        "or", builder.elementwise("and", bits, -128), format.bits(math.inf)
    )
    bits = builder.select(builder.compare(direction, size, limit), overflowed, bits)
    return [builder.bitcast(bits, element(op.result))]


def _accumulated_onto(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """Only an add is merged, but XLA makes one of a subtraction of a constant."""
    for product, other in node.pairs:
        if node.kind != "subtract" or analysis.facts[other] & CONSTANT:
            yield from hide([product], SHORT_MATMUL, analysis)


def _subtracted_from_zero(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if not node.type.float_width or node.type.is_complex or not analysis.accumulates:
        return
    is_read = format_named(node.type.element).has_negative_zero and analysis.zero_sign_matters(node)
    if is_read and analysis.may_hold(node, FPClass.NEGATIVE_ZERO):
        yield Rewrite(node, _with_sign_flipped)


def _with_sign_flipped(builder: Builder, op: ir.Operation) -> list[Value]:
    """-x -> float(bits(x) ^ the sign bit). Triton would make a negate again of -0.0 - x."""
    kind = element(op.result)
    sign = format_named(str(kind)).literal(-0.0)
    return [builder.bitcast(builder.elementwise("xor", builder.bits(op.operands[0]), sign), kind)]


HAZARDS = [
    Hazard(
        family="fp8_saturation",
        rewrite="fp8(x) -> Triton's convert, which saturates",
        effect="beside a matmul, a row's sum or a scan, an overflow gives the largest number",
        advice="clip to the format's range yourself, if you want saturation",
        severity=Severity.HIGH,
        stage=Stage.CODEGEN,
        example=Example(
            "(x * x.sum(1, keepdims=True)).astype(jnp.float8_e4m3fn).astype(f32)",
            gives="nan",
            x="ones((256, 512), f32)",
        ),
        rules=dict.fromkeys(_OVERFLOWING, _saturated),
        platform="gpu",
    ),
    Hazard(
        family="reduce_regroup",
        rewrite="dot(a, b) + c -> Triton's dot that starts from c",
        effect="in a short matmul, an epsilon is absorbed by terms that then cancel",
        advice="use jnp.maximum for a floor",
        severity=Severity.LOW,
        stage=Stage.CODEGEN,
        example=Example(
            "1 / (a @ b + 2.0**-40)",
            gives="2.0**40",
            a="ones((64, 16), f32)",
            b="f32([[1] * 64, [-1] * 64] * 8)",
        ),
        rules=dict.fromkeys(["add", "subtract"], _accumulated_onto),
        platform="gpu",
    ),
    Hazard(
        family="zero_to_inf",
        rewrite="-x -> Triton's 0 - x",
        effect="beside a matmul, a row's sum or a scan, 0.0 keeps its sign",
        advice=AVOID_ZERO_DIVISORS,
        severity=Severity.LOW,
        stage=Stage.CODEGEN,
        example=Example(
            "1 / -(x * lax.rsqrt((x * x).sum(1, keepdims=True) + 1))",
            gives="-inf",
            x="zeros((256, 512), f32)",
        ),
        rules={"negate": _subtracted_from_zero},
        platform="gpu",
        mended_in="0.12",
    ),
]
