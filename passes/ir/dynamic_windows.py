"""A `reduce_window` whose window or padding is symbolic, which JAX writes as a custom call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from jaxlib.mlir import ir

from sanopt.passes.ir.attributes import (
    attributes_of,
    call_target,
    i64_attribute,
    integer,
    symbols_named_by,
)
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.edits import end_with, replace_op
from sanopt.passes.ir.functions import (
    SymbolsByModule,
    body,
    enclosing_function,
    enclosing_module,
    name_of,
)
from sanopt.passes.ir.walk import find_ops

# On a `reduce_window` that stands in for such a call: which of them.
DYNAMIC_WINDOW = "sanopt.dynamic_window"
_WINDOW_OPERANDS = 5  # The sizes, the strides, two dilations and the padding.


class _Call(NamedTuple):
    reducer: str
    attributes: dict[str, ir.Attribute]
    window: ir.Operation  # Any op will do, to hold operands that a guard may yet replace.


@contextmanager
def as_reduce_windows(module: ir.Module) -> Iterator[None]:
    """Meanwhile each such call is a `reduce_window`, which may be copied but does not verify."""
    symbols, reducers = SymbolsByModule(), {}
    for op in find_ops(module.operation, ["stablehlo.custom_call"]):
        if call_target(op) == "stablehlo.dynamic_reduce_window":
            reducer = symbols.around(op).functions.get(next(symbols_named_by(op), ""))
            if reducer and len(reducer.regions[0].blocks) == 1:
                reducers[op] = reducer
    calls = [_to_op(*each, number) for number, each in enumerate(reducers.items())]
    for reducer in set(reducers.values()):  # The references are read now that the calls are gone.
        if name_of(reducer) not in symbols.around(reducer).references:
            reducer.erase()
    try:
        yield
    finally:
        for op in find_ops(module.operation, ["stablehlo.reduce_window"]) if calls else ():
            if DYNAMIC_WINDOW in op.attributes:
                _to_call(op, calls[integer(op, DYNAMIC_WINDOW)])
        for call in calls:
            call.window.erase()


def _to_op(call: ir.Operation, reducer: ir.Operation, number: int) -> _Call:
    builder, operands = Builder.before(call), list(call.operands)
    window = builder.create("stablehlo.after_all", operands=operands[-_WINDOW_OPERANDS:])
    attributes = _marks(reducer) | {DYNAMIC_WINDOW: i64_attribute(number)}
    op = builder.create(
        "stablehlo.reduce_window", call.results.types, operands[:-_WINDOW_OPERANDS], attributes, 1
    )
    end_with(builder.copy_region(reducer, 0, op.regions[0]), "stablehlo.return")
    saved = _Call(name_of(reducer), attributes_of(call), window)
    replace_op(call, op.results)
    return saved


def _to_call(op: ir.Operation, call: _Call) -> None:
    """XLA refuses the call if it has attributes of ours, so those go on its reducer."""
    del op.attributes[DYNAMIC_WINDOW]
    types = [each.type for each in body(op).arguments]
    attributes = _marks(op) | {
        "sym_name": ir.StringAttr.get(call.reducer),
        "sym_visibility": ir.StringAttr.get("private"),
        "function_type": ir.TypeAttr.get(ir.FunctionType.get(types, types[: len(op.results)])),
    }
    symbols = ir.SymbolTable(enclosing_module(op))
    beside = Builder.before(enclosing_function(op) or op)
    reducer = beside.create("func.func", attributes=attributes, regions=1)
    end_with(beside.copy_region(op, 0, reducer.regions[0]), "func.return")
    name = ir.FlatSymbolRefAttr.get(symbols.insert(reducer).value)  # It renames a second copy.
    attributes = call.attributes | {"called_computations": ir.ArrayAttr.get([name])}
    operands = [*op.operands, *call.window.operands]
    new = Builder.before(op).create("stablehlo.custom_call", op.results.types, operands, attributes)
    replace_op(op, new.results)


def _marks(op: ir.Operation) -> dict[str, ir.Attribute]:
    return {name: op.attributes[name] for name in op.attributes if name.startswith("sanopt.")}
