"""Sums, products and quotients are regrouped as if floats were real numbers."""

from collections.abc import Iterator

from sanopt.passes.analysis.facts import ARITHMETIC, BROADCAST, CONSTANT, OFFSET, SCALED, made_by
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.moves import has_unknown_targets
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard, HideProducer
from sanopt.passes.hazard import Example, Hazard, Severity, hide, hide_beside
from sanopt.passes.xla import Stage


def _scaled_factors(node: Node, analysis: Analyses) -> Iterator[Guard]:
    # A dot broadcasts its operands when it becomes a multiply.
    implicit = node.kind not in ("multiply", "divide")
    for operand, other in node.pairs:
        if analysis.facts[operand] & SCALED and (
            implicit or analysis.facts[other] & (CONSTANT | SCALED | BROADCAST)
        ):
            yield HideProducer(operand, SCALED)


def _quotients(node: Node, analysis: Analyses) -> Iterator[Guard]:
    yield from hide(node.inputs, made_by("divide"), analysis)
    if analysis.target.platform != "cpu":  # XLA:GPU's double buffering joins two trips of a loop.
        states = (each.source for each in node.inputs if each.source.kind == "loop_carried")
        yield from hide((each.inputs[1] for each in states), made_by("divide"), analysis)


def _terms_of_product(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if node.combiner == "multiply":
        yield from hide(node.floats, ARITHMETIC, analysis)


def _scattered_addends(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if not has_unknown_targets(node, analysis.facts):
        yield from hide(node.inputs, made_by("scatter", "select_and_scatter"), analysis)


_offsets = hide_beside(OFFSET, partner=CONSTANT)

HAZARDS = [
    Hazard(
        family="const_reassoc",
        rewrite="(a + c1) + c2 -> a + (c1 + c2)",
        effect="a small constant is absorbed by a large one, so an epsilon stops protecting",
        advice="clamp where you would add an epsilon, as in jnp.log(jnp.maximum(1 - p, 1e-10))",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example("jnp.log(1 - p + 1e-10)", gives="-23.02585", p="f32([1, 1])"),
        rules={"add": _offsets, "subtract": _offsets},
        mended_in="0.12",
    ),
    Hazard(
        family="const_reassoc",
        rewrite="(a * c1) * c2 -> a * (c1 * c2)",
        effect="an overflow in the first product vanishes, or the constants overflow by themselves",
        advice="multiply the constants yourself if you mean one factor",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example("x * 1024 / 1024", gives="inf", x="f16([100, 100])"),
        rules={"multiply": _scaled_factors, "divide": _scaled_factors},
        mended_in="0.12",
    ),
    Hazard(
        family="reduce_regroup",
        rewrite="prod(a * c) -> prod(a) * c ** n",
        effect="an overflow moves; likewise, prod(exp(a)) becomes exp(sum(a))",
        advice="sum logarithms",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example("(a * 1e30).prod()", gives="1", a="f32([1e-30, 1e-30])"),
        rules=dict.fromkeys(["reduce", "reduce_window"], _terms_of_product),
    ),
    Hazard(
        family="factor_pow2",
        rewrite="a * c + b * c -> (a + b) * c",
        effect="a midpoint that was written not to overflow does",
        advice="write the midpoint as a + (b - a) / 2 where a and b have one sign",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example("a * 0.5 + b * 0.5", gives="3e38", a="f32(3e38)", b="f32(3e38)"),
        rules={"add": hide_beside(SCALED, partner=SCALED)},
    ),
    Hazard(
        family="div_regroup",
        rewrite="(a / b) / c -> a / (b * c)",
        effect="the product of the divisors overflows or underflows; on GPU, also across a loop",
        advice="keep the divisors near 1, or work with logarithms",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example(
            "a / b / c",
            gives="0",
            a="f32([0, 0])",
            b="f32([1e-25] * 2)",
            c="f32([1e-25] * 2)",
        ),
        rules={"divide": _quotients},
        mended_in="0.12",
    ),
    Hazard(
        family="scatter_regroup",
        rewrite="a.at[i].add(u) + b -> (a + b).at[i].add(u)",
        effect="an epsilon is absorbed before the update cancels; likewise in a pooling gradient",
        advice="clamp where you would add an epsilon",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example(
            "jnp.log(a.at[i].add(u) + e)[1]",
            gives="-23.02585",
            a="f32([1, 1, 1])",
            i="int32([1])",
            u="f32([-1])",
            e="f32([1e-10] * 3)",
        ),
        rules=dict.fromkeys(["add", "subtract"], _scattered_addends),
    ),
]
