"""Where the body of a function ends up once calls are inlined."""

from collections import defaultdict
from collections.abc import Container, Iterable

from jaxlib.mlir import ir

from sanopt.passes.ir.attributes import call_target, text_of
from sanopt.passes.ir.edits import users
from sanopt.passes.ir.functions import (
    Symbols,
    ancestors,
    enclosing_function,
    partitions,
    reachable,
    uses_shardy,
)
from sanopt.passes.ir.walk import producer

# On one of the `per_device_functions`, while it is lifted out of its module.
PER_DEVICE = "sanopt.per_device"


def reached_from(symbols: Symbols, names: Iterable[str], ops: Container[str]) -> set[ir.Operation]:
    """The functions in `names`, those called inside any of `ops`, and all that they call."""
    roots = list(names)
    callees: dict[ir.Operation | None, list[str]] = defaultdict(list)
    for name, calls in symbols.calls.items():
        for call in calls:
            callees[function_around(call)].append(name)
            if any(op.name in ops for op in ancestors(call)):
                roots.append(name)
    reached = set(reachable(roots, lambda name: callees.get(symbols.functions.get(name), ())))
    return {function for name, function in symbols.functions.items() if name in reached}


def per_device_functions(module: ir.Module) -> set[ir.Operation]:
    """Those that run inside a `shard_map`, as it is written for GSPMD.

    GSPMD aborts on a sharding constraint there. Shardy takes one.
    """
    if partitions(module) == 1 or uses_shardy(module):
        return set()
    symbols = Symbols(module.operation)
    roots = (
        name
        for name, function in symbols.functions.items()
        if PER_DEVICE in function.attributes
        or any(map(_works_on_shards, symbols.calls.get(name, ())))
    )
    return reached_from(symbols, roots, ())


def _works_on_shards(call: ir.Operation) -> bool:
    """A `shard_map` may lack arguments or results, so both sides are read."""
    before = filter(None, map(producer, call.operands))
    splits = (op for op in before if call_target(op) == "SPMDFullToShardShape")
    after = (op for each in call.results for op in users(each))
    shardings = (op.attributes.get("mhlo.sharding") for op in (*splits, *after))
    return any(each is not None and "manual" in text_of(each) for each in shardings)


def function_around(op: ir.Operation) -> ir.Operation:
    """An op outside any function stands for itself."""
    return enclosing_function(op) or op
