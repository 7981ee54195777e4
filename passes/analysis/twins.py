"""Whether a compiler may find that two integers are the same, and so that `i - j` is a constant."""

from collections.abc import Iterator
from itertools import islice, product

from sanopt.passes.analysis.node import Node
from sanopt.passes.ir.attributes import member
from sanopt.passes.ir.ops import Trait, kinds_with

_DEPTH = 4  # How many ops deep two expressions are compared.
_MOST_FORMS = 12
# These cancel in pairs.
_REVERSIBLE = kinds_with(Trait.RESHAPES | Trait.IDENTITY) | {"convert", "negate", "not", "guard"}
_NEUTRAL = {"add": 0, "subtract": 0, "or": 0, "xor": 0, "multiply": 1, "divide": 1}
_COMMUTATIVE = kinds_with(Trait.COMMUTATIVE)


def may_be_twins(one: Node, other: Node, depth: int = _DEPTH) -> bool:
    return any(_may_merge(*pair, depth) for pair in product(_forms(one), _forms(other)))


def _may_merge(one: Node, other: Node, depth: int) -> bool:
    """By the elimination of common subexpressions."""
    if one is other:
        return True
    if one.kind != other.kind or one.type != other.type or len(one.inputs) != len(other.inputs):
        return False
    if one.is_argument or one.kind in ("element", "external") or not depth:
        return False
    orders = [other.inputs, other.inputs[::-1]] if one.kind in _COMMUTATIVE else [other.inputs]
    return _settings(one) == _settings(other) and any(
        all(may_be_twins(a, b, depth - 1) for a, b in zip(one.inputs, order, strict=True))
        for order in orders
    )


def _settings(node: Node) -> list[object]:
    attributes = node.op.attributes
    return [member(attributes, name) for name in attributes if not name.startswith("sanopt.")]


def _forms(node: Node) -> Iterator[Node]:
    """`node`, and the first few values that it may be simplified to."""
    found = [node]
    for each in islice(found, _MOST_FORMS):  # Grows as it is read.
        found += (simpler := [*_simpler(each)])
        if not simpler or each.kind not in _REVERSIBLE:  # Or else its operand stands for it.
            yield each


def _simpler(node: Node) -> Iterator[Node]:
    kind, inputs = node.kind, node.inputs
    if (kind in _REVERSIBLE or kind == "phi") and len(inputs) == 1:
        yield from (each for each in inputs if each.type.size == node.type.size)
    elif kind in _NEUTRAL:
        yield from (each for each, other in node.pairs if other.splat == _NEUTRAL[kind])
    elif kind == "slice" and inputs[0].type == node.type:
        yield inputs[0]
    elif kind == "slice" and inputs[0].kind == "concatenate":
        yield from inputs[0].inputs
    elif kind == "concatenate" and all(each.kind == "slice" for each in inputs):
        yield inputs[0].inputs[0]
    elif kind == "select" and inputs[1].inputs[:1] == inputs[2].inputs[:1]:
        yield from inputs[1:]
    elif kind == "loop_carried" and inputs[1] is node:
        yield inputs[0]
