"""Run a single op, with an engine that cannot share a fault with the compiler under test."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Protocol

import numpy as np
from jaxlib.mlir import ir

from sanopt._pipeline import DEFAULT_PASSES, Pipeline
from sanopt._runtime.accumulations import accumulation
from sanopt._runtime.arrays import Array, Runner, classes, dtype_of, is_inexact
from sanopt._runtime.elementwise import Unsupported, elementwise
from sanopt._runtime.interpreter import Interpreter
from sanopt._runtime.moves import move
from sanopt._runtime.xla import Executable
from sanopt.passes.hazards.batch_norm import spelled_out
from sanopt.passes.ir.attributes import is_total_order
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.diagnostics import SanoptError
from sanopt.passes.ir.edits import replace_op
from sanopt.passes.ir.functions import nested_ops, private_copy
from sanopt.passes.ir.ops import Trait, has, kind_of, names_of
from sanopt.passes.ir.types import shape
from sanopt.passes.ir.walk import find_ops

# The interpreter takes a microsecond or more for each element. NumPy takes the larger ops.
INTERPRETER_BUDGET = 1 << 10

_OPEN_FOR_INTEGERS = {"stablehlo.divide", "stablehlo.remainder", "stablehlo.power"}
_WINDOWED = {"stablehlo.reduce_window", "stablehlo.select_and_scatter"}
_INDEXED = names_of("dynamic_slice", "dynamic_update_slice", "gather", "scatter")
_ARITHMETIC = Trait.COMPUTES | Trait.EXPANDS | Trait.CONTRACTS | Trait.ELEMENTWISE
_EXPAND = "chlo-legalize-to-stablehlo,stablehlo-legalize-composite-to-call"
_NO_REWRITES = {"xla_disable_hlo_passes": "algsimp", "xla_cpu_enable_fast_math": False}


class Engines(Protocol):
    """Two ways to run one op."""

    @property
    def reference(self) -> Runner:
        """What the spec gives."""

    @property
    def on_platform(self) -> Runner:
        """What the hardware under test gives, with the libraries that it really calls."""


class Kernel:
    """One outlined op. Each way to run it is prepared when first needed."""

    def __init__(
        self,
        op: ir.Operation,
        module: ir.Module,
        platform: str,
        op_by_op: Callable[[ir.Module], Runner],
    ) -> None:
        self._op, self._module, self._platform, self._op_by_op = op, module, platform, op_by_op
        self.on_xla = False  # Whether `reference` is XLA's own kernel.

    @cached_property
    def reference(self) -> Runner:
        op, module = self._op, self._module
        if expanded := _expanded(op, module):
            return self._op_by_op(expanded)
        if function := move(op):
            return lambda operands: [np.asarray(function(*operands))]
        interpretable = all(map(_interpretable, nested_ops(module.operation)))
        if interpretable and _work(op) <= INTERPRETER_BUDGET:
            return Interpreter(module)
        with suppress(Unsupported):
            return _in_numpy(op)
        if interpretable and _computes_floats(op):
            return Interpreter(module)
        self.on_xla = True
        if has(op, Trait.OPAQUE):  # A custom call is written for one platform.
            return self.on_platform
        executable = self._compile("cpu", _NO_REWRITES)
        return _on_finite_values(executable) if _computes_floats(op) else executable

    @cached_property
    def on_platform(self) -> Runner:
        return self._compile(self._platform, {})

    def _compile(self, platform: str, options: dict[str, object]) -> Executable:
        module = private_copy(self._module)
        if self._op.regions or has(self._op, Trait.CONTRACTS):
            # XLA expands these into several ops, which it would then rewrite together.
            Pipeline.of(DEFAULT_PASSES).run(module)
        try:
            return Executable(module, platform=platform, options=options)
        except SanoptError as error:
            raise SanoptError(f"the reference interpreter lacks it, and {error.message}") from None


def is_left_to_implementation(op: ir.Operation) -> bool:
    """The spec does not say what 1 / 0 is in integers, or NaN as an integer."""
    if op.name in _OPEN_FOR_INTEGERS:
        return not is_inexact(dtype_of(op.result.type))
    if op.name != "stablehlo.convert":
        return False
    return is_inexact(dtype_of(op.operands[0].type)) and "int" in dtype_of(op.result.type).name


def _expanded(op: ir.Operation, outlined: ir.Module) -> ir.Module | None:
    """The module for `op` in plainer ops, if those define it."""
    if kind_of(op.name).startswith("batch_norm_"):
        module = private_copy(outlined)
        (copy,) = find_ops(module.operation, [op.name])
        replace_op(copy, spelled_out(Builder.before(copy), copy))
        return module
    if op.name.startswith("chlo.") or "decomposition" in op.attributes:
        Pipeline.of(_EXPAND).run(module := private_copy(outlined))
        if not any(each.name.startswith("chlo.") for each in nested_ops(module.operation)):
            return module
    return None


def _in_numpy(op: ir.Operation) -> Runner:
    if op.regions or not has(op, Trait.ELEMENTWISE):
        return accumulation(op)
    function = elementwise(op)
    return lambda operands: [function(*operands)]


def _on_finite_values(executable: Executable) -> Runner:
    """What XLA does with a NaN or an Inf is under test, so it cannot also be the reference."""

    def run(operands: Sequence[Array]) -> list[Array]:
        results = executable(operands)
        if any(is_inexact(each.dtype) and classes(each).any() for each in (*operands, *results)):
            raise SanoptError("it meets a NaN or an Inf, and only XLA itself can run it")
        return results

    return run


def _computes_floats(op: ir.Operation) -> bool:
    reads_floats = any(is_inexact(dtype_of(each.type)) for each in op.operands)
    return reads_floats and has(op, _ARITHMETIC) and not is_left_to_implementation(op)


def _interpretable(op: ir.Operation) -> bool:
    if not has(op, Trait.INTERPRETED) or op.name.startswith(("mhlo.", "arith.", "sdy.")):
        return False
    if op.name == "stablehlo.compare":  # The interpreter treats a total order as an ordinary one.
        return not is_total_order(op)
    if has(op, Trait.CONTRACTS) and any(0 in shape(each) for each in op.operands):  # It aborts.
        return False
    if op.name == "stablehlo.convolution":  # Before jaxlib 0.12 it aborts on some of them.
        return False
    if op.name in _INDEXED:  # It reads an unsigned index as a signed one.
        return not any(dtype_of(each.type).kind == "u" for each in op.operands[1:])
    return not is_left_to_implementation(op)


def _work(op: ir.Operation) -> float:
    """A rough upper bound on the number of elements that the interpreter would visit."""
    sizes = [prod(ir.RankedTensorType(each.type).shape) for each in (*op.operands, *op.results)]
    if op.name in _WINDOWED:
        return sizes[-1] * max(sizes[:-1])
    if has(op, Trait.CONTRACTS):
        return float(prod(sizes) ** 0.5)
    if op.name == "stablehlo.sort":  # It runs the comparator some log2(n) times for each element.
        sizes = [size * size.bit_length() for size in sizes]
    # Without arithmetic the next choice is XLA, which is slow to compile, so allow a larger op.
    return max(sizes, default=0) / (1 if has(op, _ARITHMETIC) else 8)
