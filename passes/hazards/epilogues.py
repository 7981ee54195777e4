"""cuBLASLt and cuDNN finish a matmul with the ops that follow it, and round only at the end."""

from collections.abc import Iterator

from sanopt.passes.analysis import facts as f
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.patterns import with_a_wall_after
from sanopt.passes.guards.requests import Guard, Rewrite, is_marked
from sanopt.passes.hazard import Example, Hazard, Severity, hide, hide_beside
from sanopt.passes.xla import Stage

_CONVOLVED = f.made_by("convolution")


def _after_matmul(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """In f32 a first add rounds as the op would, so only a second one matters."""
    for operand, other in node.pairs:
        beside = analysis.facts[other]
        if node.kind == "add" or beside & f.BROADCAST or other.type.may_be_single:
            merged = f.SCALED_MATMUL | (f.BIASED_MATMUL if node.kind == "add" else 0)
            # A library may scale each partial sum, and for a factor of zero need compute none.
            is_factor = node.kind != "add" and beside & f.CONSTANT
            merged |= f.MATMUL if operand.type.float_width < 32 or is_factor else 0
            yield from hide([operand], merged, analysis)


def _side_input(add: Node, analysis: Analyses) -> Iterator[Guard]:
    """cuDNN also takes the factor of what is added to a convolution."""
    yield from _after_matmul(add, analysis)
    yield from hide_beside(f.SCALED, partner=_CONVOLVED)(add, analysis)


def _graph_after(convolution: Node, analysis: Analyses) -> Iterator[Guard]:
    """cuDNN is given any elementwise ops that follow, guards too, and XLA drops a pad of zeros."""
    if not is_marked(convolution, "walled"):
        yield Rewrite(convolution, with_a_wall_after)


HAZARDS = [
    Hazard(
        family="excess_precision",
        rewrite="narrow(dot(a, b)) + c -> narrow(dot(a, b) + c)",
        effect="the dot's overflow vanishes; likewise under a factor, a second op or a conv",
        advice="ask for a wide result, with preferred_element_type",
        severity=Severity.MEDIUM,
        stage=Stage.GEMM,
        example=Example(
            "a @ b + c",
            gives="inf",
            a="full((64, 64), 40, f16)",
            b="full((64, 64), 40, f16)",
            c="full(64, -6e4, f16)",
        ),
        rules={
            "add": _side_input,
            "multiply": _after_matmul,
            "divide": _after_matmul,
            "convolution": _graph_after,
        },
        platform="gpu",
    )
]
