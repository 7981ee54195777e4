"""Whether a target takes a guard. XLA takes them all."""

from sanopt.passes.consumers import Consumer
from sanopt.passes.guards.requests import Guard, HideConstant, NoGuard, Rewrite
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.functions import body, entry_function, nested_ops, outline_op
from sanopt.passes.ir.ops import kind_of
from sanopt.passes.ir.types import TypeInfo


def can_place(guard: Guard, consumer: Consumer | None) -> bool:
    if isinstance(guard, NoGuard):
        return False
    if consumer is None or consumer.floats is None:
        return True
    if isinstance(guard, HideConstant) and not consumer.can_hide_constants:
        return False
    node = guard.node if isinstance(guard, Rewrite) else guard.operand
    # The converters know a reduction or a sort by its body, and refuse one that is changed.
    if node.is_in_combiner:
        return False
    if isinstance(guard, Rewrite):
        return _takes(consumer, [node.type]) and _takes_rewrite(consumer, guard)
    return _takes(consumer, [each.type for each in (node, *node.inputs)])


def _takes_rewrite(consumer: Consumer, rewrite: Rewrite) -> bool:
    """Try it on a copy of the op."""
    scratch = outline_op(rewrite.node.op, {})
    *_, copy, _ = body(entry_function(scratch)).operations
    rewrite.emit(Builder.before(copy), copy.operation)
    ops = [op for op in nested_ops(scratch.operation) if op != copy.operation]
    types = [TypeInfo.of(value.type) for op in ops for value in (*op.operands, *op.results)]
    return _takes(consumer, types) and not any(kind_of(op.name) in consumer.lacks for op in ops)


def _takes(consumer: Consumer, types: list[TypeInfo]) -> bool:
    return all(each.element in (consumer.floats or ()) for each in types if each.float_width)
