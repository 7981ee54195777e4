"""Apply to a freshly lowered module the passes that each part of it has asked for."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import jax
from jaxlib.mlir import ir, passmanager

from sanopt._jax import internals, markers
from sanopt._jax.outlining import outlined
from sanopt._pipeline import DEFAULT_PASSES, Pipeline
from sanopt._pipeline.targets import aimed_at, note_guards, running, target_of
from sanopt.passes.analysis.calls import per_device_functions
from sanopt.passes.analysis.graph import CALLED_FROM_UNGUARDED
from sanopt.passes.analysis.module import EXPORTED
from sanopt.passes.guards.runtime_zero import hoist_runtime_zeros, sealed_functions
from sanopt.passes.ir.functions import Symbols, name_of
from sanopt.passes.ir.types import is_inexact
from sanopt.passes.ir.walk import find_ops, producer
from sanopt.passes.nan_preserving_simplify import GUARDED
from sanopt.passes.targets import Target

Adapter: TypeAlias = Callable[[Pipeline], Pipeline]


def rewrite(
    module: ir.Module,
    active: Pipeline,
    platforms: Sequence[str],
    adapt: Adapter = lambda pipeline: pipeline,
    *,
    for_export: bool = False,
) -> None:
    """Run the passes of `sanopt.jit` functions, innermost first, and then the active ones.

    `adapt` may change each pipeline just before it runs.
    """
    name, own = markers.split(name_of(module.operation))
    pipelines = [each for each in dict.fromkeys([own, active]) if each and each.passes]
    platform = target_of(platforms)
    target = Target(platform) if for_export else running(platform)
    with module.context, ir.Location.unknown():
        module.operation.attributes["sym_name"] = ir.StringAttr.get(name)
        if for_export and EXPORTED not in module.operation.attributes:
            module.operation.attributes[EXPORTED] = ir.BoolAttr.get(
                False
            )  # JAX sets it only later.
        for pipeline in _run(module, pipelines, pipelines, target, adapt):
            note_guards(module, aimed_at(target, pipeline), is_whole=pipeline in pipelines)


def _run(
    module: ir.Module,
    pipelines: list[Pipeline],
    covered: list[Pipeline],
    target: Target,
    adapt: Adapter,
) -> list[Pipeline]:
    """Returns every pipeline that ran. Those in `covered` will run on all of this code anyway."""
    ran, parts = [], {name: own for name, own in _parts(module) if own not in covered}
    sealed = set(map(name_of, sealed_functions(module))) if parts else set()
    per_device = set(map(name_of, per_device_functions(module))) if parts else set()
    for name, own in parts.items():
        inner = Target(target.platform) if name in sealed else target
        with outlined(module, name, is_per_device=name in per_device) as part:
            ran += _run(part, [own], [*covered, own], inner, adapt)
    if ran:
        passmanager.PassManager.parse("builtin.module(symbol-dce)").run(module.operation)
        hoist_runtime_zeros(module)
    for pipeline in pipelines:
        for remark in adapt(aimed_at(target, pipeline)).run(module).remarks:
            warnings.warn(str(remark), stacklevel=1)
        _guard_partitioners(module, pipeline)
    return ran + pipelines


def _parts(module: ir.Module) -> Iterator[tuple[str, Pipeline]]:
    """The functions that have passes of their own: those of `sanopt.jit`, and guarded exports."""
    symbols = Symbols(module.operation)
    for name, function in symbols.functions.items():
        if own := markers.split(name)[1]:
            yield name, own
        elif GUARDED in function.attributes and any(map(_computes_operands, symbols.calls[name])):
            # Its guards assume that a compiler knows nothing of its arguments. Here it may.
            label = function.attributes[GUARDED]
            passes = label.value if isinstance(label, ir.StringAttr) else DEFAULT_PASSES
            yield name, Pipeline.of(passes)


def _computes_operands(call: ir.Operation) -> bool:
    """Whether a float that it passes may be more than an argument of the whole program."""
    entry = call.block.owner.operation
    is_direct = entry.name == "func.func" and name_of(entry) == "main"
    floats = filter(is_inexact, call.operands)
    return not is_direct or CALLED_FROM_UNGUARDED in entry.attributes or any(map(producer, floats))


def _guard_partitioners(module: ir.Module, pipeline: Pipeline) -> None:
    """The body of a `custom_partitioning` op is lowered later, while XLA compiles."""

    def marked(body: Callable[..., Any]) -> Callable[..., Any]:
        call: Any = partial(body)
        call.__name__ = "partition" + markers.marker_of(pipeline)
        return jax.jit(call)

    for call in find_ops(module.operation, ["stablehlo.custom_call"]):
        internals.wrap_partitioned_body(call, marked)
