"""XLA's GPU compiler with no GPU: its optimised HLO, run on the reference.

That shows every rewrite of the HLO passes. It cannot show what code generation or the hardware
then does, such as fusing a multiply with an add, or dividing approximately.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jaxlib.mlir import ir

from sanopt._runtime import h100
from sanopt._runtime.arrays import Array, dtype_of
from sanopt._runtime.xla import Shards, with_main
from sanopt._validate.gpu_libraries import LIBRARY_CALLS
from sanopt._validate.reference import ExtraOp, Reference
from sanopt.passes.ir.attributes import integer_list
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.edits import replace_op
from sanopt.passes.ir.functions import nested_ops, partitions
from sanopt.passes.ir.ops import Trait, has, kind_of
from sanopt.passes.ir.types import shape
from sanopt.passes.ir.walk import producer

PLATFORM = "cuda"
NOTE = "no GPU ran: this is XLA's optimised HLO for an H100, run on the reference"

# A real GPU times Triton's matmul against cuBLASLt's. Only the latter has epilogues to check.
_OPTIONS: dict[str, Any] = {"xla_gpu_enable_triton_gemm": False}
# XLA merges collectives into ones that StableHLO cannot spell. Merging changes no value.
_MERGED = ("all_gather", "all_reduce", "collective_permute", "reduce_scatter")
_OPTIONS |= {f"xla_gpu_{each}_combine_threshold_bytes": 0 for each in _MERGED}

# Otherwise the CUDA plugin looks for a GPU, and gives up.
jax.config.update("jax_platforms", "cpu")  # type: ignore[no-untyped-call]
h100.devices()  # If the compiler is missing, say so when the back end is chosen.


def run(module: str, inputs: list[Array], **options: Any) -> list[Array]:
    optimised, shards, devices = _compile(module, tuple(options.items()))
    by_argument = shards.split(inputs)
    results = optimised.run_partitioned([[x[at] for x in by_argument] for at in range(devices)])
    return shards.join(list(zip(*results, strict=True)))


@lru_cache(maxsize=16)
def _compile(text: str, options: tuple[tuple[str, Any], ...]) -> tuple[Reference, Shards, int]:
    module = with_main(text)
    executable = h100.compile_module(module, _OPTIONS | dict(options))
    optimised = Reference(
        _in_stablehlo(h100.optimised_module(executable)), "cpu", extra_ops=_GPU_OPS
    )
    return optimised, Shards(module, executable), partitions(module)


def _in_stablehlo(module: ir.Module) -> ir.Module:
    """Respell those of MHLO's ops that StableHLO or CHLO also has."""
    with module.context:
        for op in nested_ops(module.operation):
            kind, operands, attributes = kind_of(op.name), list(op.operands), {}
            if not op.name.startswith("mhlo."):
                continue
            if kind.startswith("chlo.") and has(op, Trait.ELEMENTWISE):
                name = kind
            elif kind == "bitcast" and shape(op.result) == shape(operands[0]) == []:
                name = "stablehlo.bitcast_convert"
            elif kind == "async_done" and (start := producer(operands[0])):
                name, operands = "func.call", list(start.operands)
                attributes = {"callee": start.attributes["called_computation"]}
            else:
                continue
            plain = Builder.before(op).create(name, op.results.types, operands, attributes)
            replace_op(op, plain.results)
    return module


def _bitcast(op: ir.Operation, operands: Sequence[Array]) -> list[Any]:
    """The same memory, read in another shape. A layout lists the axes from minor to major."""
    source, result = (integer_list(op, f"{each}_layout")[::-1] for each in ("source", "result"))
    memory = np.ascontiguousarray(operands[0].transpose(source)).reshape(-1)
    stored = memory.view(dtype_of(op.result.type)).reshape([shape(op.result)[at] for at in result])
    return [stored.transpose(np.argsort(result).tolist())]


_GPU_OPS: dict[str, ExtraOp] = {
    "mhlo.bitcast": _bitcast,
    "mhlo.async_start": lambda op, operands: [None],  # The work is done at `async_done`.
    **LIBRARY_CALLS,
}
