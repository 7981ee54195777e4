"""Identities of real numbers that skip a step at which a float overflows or leaves its domain."""

from collections.abc import Iterator

from sanopt.passes.analysis.facts import (
    ARITHMETIC,
    CONSTANT,
    KNOWN,
    MASK,
    ONE,
    PARTLY_KNOWN,
    made_by,
)
from sanopt.passes.analysis.fp_class import FPClass
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard, HideConstant
from sanopt.passes.hazard import Example, Hazard, Severity, hide, hide_beside, hide_operands
from sanopt.passes.xla import Stage

_EXP = made_by("exponential")
_ROOT = made_by("sqrt", "rsqrt")


def _base_of_constant_power(node: Node, analysis: Analyses) -> list[Guard]:
    base, exponent = node.pairs[0]
    return hide([base], ARITHMETIC | MASK, analysis) if analysis.facts[exponent] & CONSTANT else []


def _complex_one(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """The zero in `1 + 0j` carries a NaN from one part of the other operand to both."""
    for value, one in node.pairs[: 2 if "multiply" in node.lowers_to else 1]:
        is_at_risk = node.type.is_complex and analysis.facts[one] & (ONE | PARTLY_KNOWN)
        if is_at_risk and analysis.may_hold(value, FPClass.NAN):
            yield HideConstant(node, one, KNOWN | PARTLY_KNOWN)


HAZARDS = [
    Hazard(
        family="complex_one",
        rewrite="z * (1 + 0j) -> z",
        effect="a NaN in one part of z does not reach the other part; likewise in z / 1 and z ** 1",
        advice="test both parts, with jnp.isnan(z)",
        severity=Severity.LOW,
        stage=Stage.SIMPLIFIER,
        example=Example(
            "(z * jnp.ones_like(z)).real", gives="nan", z="full(2, complex(2, nan), complex64)"
        ),
        rules=dict.fromkeys(["multiply", "divide", "power"], _complex_one),
    ),
    Hazard(
        family="log_exp",
        rewrite="log(exp(a)) -> a",
        effect="the overflow of exp vanishes, or does not, depending on the JAX version",
        advice="use jax.nn.logsumexp, softplus or log_sigmoid, which never form the exp",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example("jnp.log(jnp.exp(x))", gives="inf", x="f32([95, 95])"),
        rules={"log": hide_operands(_EXP)},
        mended_in="0.11",
    ),
    Hazard(
        family="log_pow",
        rewrite="log(a ** b) -> log(abs(a)) * b",
        effect="the NaN of a negative base vanishes, and so does an overflow",
        advice="write b * jnp.log(a) if that is what you mean",
        severity=Severity.HIGH,
        stage=Stage.SIMPLIFIER,
        example=Example("jnp.log(a ** b)", gives="nan", a="f32([-2, -2])", b="f32([3, 0.5])"),
        rules={"log": hide_operands(made_by("power"))},
        mended_in="0.12",
    ),
    Hazard(
        family="log_root",
        rewrite="log(rsqrt(a)) -> log(a) * -0.5",
        effect="the NaN at -0.0 becomes Inf",
        advice="write the multiple of jnp.log(a) if that is what you mean",
        severity=Severity.LOW,
        stage=Stage.SIMPLIFIER,
        example=Example("jnp.log(lax.rsqrt(a))", gives="nan", a="f32([-0.0, -0.0])"),
        rules={"log": hide_operands(_ROOT)},
    ),
    Hazard(
        family="exp_merge",
        rewrite="exp(a) * exp(b) -> exp(a + b)",
        effect="the overflow of one factor vanishes; likewise in a / exp(b) and exp(a) ** b",
        advice="add the exponents yourself",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example(
            "jnp.exp(a) * jnp.exp(b)",
            gives="nan",
            a="f32([120, 120])",
            b="f32([-120, -120])",
        ),
        rules={
            "multiply": hide_beside(_EXP, partner=_EXP),
            "divide": hide_operands(_EXP, only=-1),
            "power": hide_operands(_EXP, only=0),
        },
        mended_in="0.11",
    ),
    Hazard(
        family="sqrt_square",
        rewrite="sqrt(a * a) -> abs(a)",
        effect="the overflow or underflow of the square vanishes",
        advice="write jnp.abs or jnp.hypot",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example("jnp.sqrt(x * x)", gives="inf", x="f32([1e25, 1e25])"),
        rules={"sqrt": hide_operands(made_by("multiply"))},
        mended_in="0.11",
    ),
    Hazard(
        family="sqrt_square",
        rewrite="sqrt(a) * sqrt(a) -> a",
        effect="the rounding of the root vanishes",
        advice="keep the value from before the root, and use that",
        severity=Severity.LOW,
        stage=Stage.SIMPLIFIER,
        example=Example(
            "jnp.log(jnp.floor(jnp.square(jnp.sqrt(abs(x)))) - 1)", gives="-inf", x="f32([2, 2])"
        ),
        rules={
            "multiply": hide_beside(_ROOT, partner=_ROOT),
            "power": hide_operands(_ROOT, only=0),
        },
    ),
    Hazard(
        family="div_pow",
        rewrite="(a ** b) ** -1 -> a ** -b",
        effect="a constant power becomes a multiply or a divide, which is merged with its base",
        advice="work with logarithms where the power can leave the type's range",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example(
            "jnp.log((a ** b) ** -1.0)", gives="-inf", a="f16([10, 10])", b="f16([5, 5])"
        ),
        rules={"power": _base_of_constant_power},
    ),
    Hazard(
        family="root_inverse",
        rewrite="rsqrt(a ** -2) -> a",
        effect="the underflow of the power vanishes; likewise the overflow in rsqrt(1 / a)",
        advice="write jnp.abs(a) or jnp.sqrt(a) if that is what you mean",
        severity=Severity.MEDIUM,
        stage=Stage.SIMPLIFIER,
        example=Example("lax.rsqrt(abs(x) ** -2.0)", gives="inf", x="f32([1e30, 1e30])"),
        rules={"rsqrt": hide_operands(made_by("power", "divide"))},
    ),
]
