"""A narrow result is computed in a wider type and passed on without being narrowed."""

from collections.abc import Iterable

from jaxlib.mlir import ir

from sanopt.passes.analysis.facts import COMPUTING, NARROWED, UNROUNDED, Facts
from sanopt.passes.analysis.lowering import EXPANSION
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.analysis.scaled_fp8 import is_dequantised
from sanopt.passes.guards.requests import Guard, HideProducer, Rewrite
from sanopt.passes.hazard import Example, Hazard, Severity
from sanopt.passes.ir.attributes import operand_precisions
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.floats import float_format
from sanopt.passes.ir.ops import COLLECTIVE_REDUCTIONS, Trait, has, kinds_with
from sanopt.passes.ir.types import Value, element, with_element
from sanopt.passes.xla import YNN_MIN_ELEMENTS, Stage

_ROUNDING = COMPUTING - {"abs", "convert", "negate"}
_REDUCTIONS = frozenset({"reduce", "reduce_window"})
_CONTRACTIONS = kinds_with(Trait.CONTRACTS) - {"dot"}


def _narrow(node: Node) -> list[Node]:
    operands = [each for each in node.inputs if 0 < each.type.float_width < 32]
    if node.lowers_to[0] == "dot_general" and all(map(is_dequantised, node.inputs)):
        return []
    return operands


def _round(operands: list[Node], analysis: Analyses, facts: Facts = UNROUNDED) -> Iterable[Guard]:
    at_risk = (each for each in operands if analysis.facts[each] & facts)
    return [HideProducer(each, facts, by_rounding=True) for each in at_risk]


def _converted(node: Node, analysis: Analyses) -> Iterable[Guard]:
    """Widening a value only to narrow it again changes nothing, and may be a collective's body."""
    (source,) = node.inputs
    is_undone = _widens(node) and all(_is_convert_to(user, source) for user in node.users)
    undoes = _widens(source) and _is_convert_to(node, source.inputs[0])
    return () if is_undone or undoes else _round(node.inputs, analysis)


def _widens(node: Node) -> bool:
    return (
        node.kind == "convert" and node.type.float_width >= 32 > node.inputs[0].type.float_width > 0
    )


def _is_convert_to(node: Node, like: Node) -> bool:
    return node.kind == "convert" and node.type == like.type


def _widened(node: Node, analysis: Analyses) -> Iterable[Guard]:
    return _round(_narrow(node), analysis)


def _widened_by_contraction(node: Node, analysis: Analyses) -> Iterable[Guard]:
    is_mixed = any(each.type.element != node.type.element for each in node.floats)
    return _widened(node, analysis) if is_mixed or analysis.may_be_partitioned else ()


def _beside_reduction(node: Node, analysis: Analyses) -> Iterable[Guard]:
    """YNNPACK grows a kernel outwards from a reduction. A guard at each end stops it."""
    if node.inputs[0].type.size < YNN_MIN_ELEMENTS and node.type.size < YNN_MIN_ELEMENTS:
        return ()
    reduces = not _REDUCTIONS.isdisjoint(node.lowers_to)
    return _round(_narrow(node), analysis, UNROUNDED if reduces else NARROWED)


def _in_steps(node: Node, analysis: Analyses) -> Iterable[Guard]:
    """XLA spells a logistic with an exp. Rounded to a format with no Inf, that can be a NaN."""
    if node.type.float_width < 16 and not node.op.regions:
        return [Rewrite(node, in_f32)]
    return _widened(node, analysis)


def in_f32(builder: Builder, op: ir.Operation) -> list[Value]:
    """f(x) -> narrow(f(widen(x)))"""
    f32 = ir.F32Type.get()
    operands = (
        op.operands if has(op, Trait.CONTRACTS) else (builder.convert(x, f32) for x in op.operands)
    )
    wide = builder.copy(op, *operands, result=with_element(op.result, f32))
    return [builder.convert(wide.result, element(op.result))]


def _ignored_algorithm(dot: Node, analysis: Analyses) -> Iterable[Guard]:
    formats = map(float_format, operand_precisions(dot.op))
    pairs = zip(dot.inputs, formats, strict=False)
    narrows = any(format and format.width < each.type.float_width for each, format in pairs)
    if narrows and not dot.type.is_complex:
        yield Rewrite(dot, _narrowed_first)


def _narrowed_first(builder: Builder, op: ir.Operation) -> list[Value]:
    """Older compilers refuse some dots of narrow operands, and an algorithm in a fused dot."""
    narrow = map(builder.convert, op.operands, operand_precisions(op))
    dot = builder.copy(op, *map(builder.convert, narrow, map(element, op.operands)))
    del dot.attributes["algorithm"]
    return [dot.result]


_ADVICE = "compute in the wide type if you want its range"
_TOP, _CRUMB = "bf16([3.3895e38] * 2)", "bf16([1e36] * 2)"  # Their sum overflows bf16, not f32.

HAZARDS = [
    Hazard(
        family="excess_precision",
        rewrite="widen(narrow(x)) -> x",
        effect="an overflow of the narrow type vanishes, and so does its rounding",
        advice=_ADVICE,
        severity=Severity.MEDIUM,
        stage=Stage.NORMALIZATION,
        example=Example("(a + b).astype(f32)", gives="inf", a=_TOP, b=_CRUMB),
        rules={"convert": _converted},
    ),
    Hazard(
        family="excess_precision",
        rewrite="dot(narrow(x), w) in a wider type -> dot(x, widen(w))",
        effect="an overflow of the operand vanishes; likewise in a psum, top_k or erf_inv",
        advice=_ADVICE,
        severity=Severity.MEDIUM,
        stage=Stage.NORMALIZATION,
        example=Example(
            "jnp.dot(a + b, w, preferred_element_type=f32)",
            gives="inf",
            a=_TOP,
            b=_CRUMB,
            w="bf16([1e-3] * 2)",
        ),
        rules={
            **dict.fromkeys(_CONTRACTIONS | _REDUCTIONS, _widened_by_contraction),
            **dict.fromkeys([*COLLECTIVE_REDUCTIONS, EXPANSION, "chlo.top_k", "sort"], _widened),
        },
    ),
    Hazard(
        family="excess_precision",
        rewrite="dot(a, b) by a narrow algorithm -> dot(a, b)",
        effect="the operands are not rounded to the algorithm's type, so an overflow vanishes",
        advice="convert the operands yourself",
        severity=Severity.LOW,
        stage=Stage.NORMALIZATION,
        example=Example(
            "jnp.dot(a, w, precision='BF16_BF16_F32')",
            gives="inf",
            a="full((16, 16), 3.4e38, f32)",
            w="full((16, 16), 1e-3, f32)",
        ),
        rules={"dot_general": _ignored_algorithm},
    ),
    Hazard(
        family="excess_precision",
        rewrite="narrow(f(x)), then g(widen(that)) -> g(f(x))",
        effect="a chain of narrow ops runs in f32, unrounded; an FP8 logistic rounds too often",
        advice=_ADVICE,
        severity=Severity.MEDIUM,
        stage=Stage.NORMALIZATION,
        example=Example(
            "jnp.sqrt(jnp.sin(x / y))", gives="nan", x="bf16([4096] * 2)", y="bf16([3, 3])"
        ),
        rules=dict.fromkeys(_ROUNDING, _widened) | {"logistic": _in_steps},
        platform="gpu",
    ),
    Hazard(
        family="excess_precision",
        rewrite="g(narrow(sum(x))) -> YNNPACK's fused sum and g",
        effect="in a large tensor, the ops next to a sum run in f32, so an overflow vanishes",
        advice=_ADVICE,
        severity=Severity.MEDIUM,
        stage=Stage.YNNPACK,
        example=Example(
            "x.sum(0) - y",
            gives="inf",
            x="bf16([[3.3895e38] * 4096, [1e36] * 4096])",
            y="bf16([1e38] * 4096)",
        ),
        rules=dict.fromkeys(_ROUNDING - {"dot_general"}, _beside_reduction),
        platform="cpu",
    ),
]
