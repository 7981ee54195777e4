"""Replace ops, and move blocks."""

from collections.abc import Iterable

from jaxlib.mlir import ir

from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.types import Value


def users(value: Value) -> set[ir.Operation]:
    return {use.owner.operation for use in value.uses}


def replace_op(op: ir.Operation, values: Iterable[Value]) -> None:
    """Erase `op`. Its users read `values` in place of its results."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def end_with(block: ir.Block, terminator: str, kept: slice = slice(None)) -> None:
    """Replace the block's last op by `terminator`, which returns the `kept` of its operands."""
    *_, end = block.operations
    Builder.before(end).create(terminator, operands=list(end.operands)[kept])
    end.erase()


def inline_block(block: ir.Block, *, before: ir.Operation) -> list[Value]:
    """Move a block's ops to just before an op, whose operands stand in for the block's arguments.

    Returns the values that the block returned.
    """
    for argument, operand in zip(block.arguments, before.operands, strict=False):
        argument.replace_all_uses_with(operand)
    *ops, terminator = block.operations
    returned = list(terminator.operands)
    terminator.erase()
    for op in ops:
        op.move_before(before)
    return returned
