"""What the libraries that XLA:GPU calls are documented to compute."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from sanopt._runtime.accumulations import dot
from sanopt._runtime.arrays import Array, dtype_of, is_float
from sanopt._runtime.elementwise import in_total_order, rounded, widened
from sanopt._validate.errors import Unimplemented
from sanopt._validate.reference import ExtraOp
from sanopt.passes.ir.attributes import call_target, text_of


def _matmul(op: ir.Operation, operands: Sequence[Array]) -> list[Any]:
    """cuBLAS: `epilogue(alpha * a @ b + beta * c + bias)`, rounded once. Results are a tuple."""
    config = json.loads(text_of(op.attributes["backend_config"]))["gemm_backend_config"]
    numbers, epilogue = config["dot_dimension_numbers"], config["epilogue"].split("_")
    if unknown := {*epilogue} - {"DEFAULT", "BIAS", "RELU", "GELU", "SILU", "AUX"}:
        raise Unimplemented(f"the reference lacks the epilogue {min(unknown)}")
    batch, contracted = (
        [[*map(int, numbers.get(f"{side}_{kind}_dimensions", []))] for side in ("lhs", "rhs")]
        for kind in ("batch", "contracting")
    )
    is_tuple = isinstance(op.result.type, ir.TupleType)
    type = ir.TupleType(op.result.type).get_type(0) if is_tuple else op.result.type
    rest = [widened(each) for each in operands[2:]]
    alpha = complex(config["alpha_real"], config["alpha_imag"])
    with np.errstate(all="ignore"):
        total = dot(operands[0], operands[1], batch, contracted)
        total = total if alpha else np.zeros_like(total)  # As BLAS does, assuming the worst.
        total = total if alpha == 1 else total * (alpha if alpha.imag else alpha.real)
        addend = config["beta"] * rest.pop(0) if config["beta"] else 0
        if call_target(op) == "__cublas$lt$matmul$f8":
            total = total * rest.pop(0) * rest.pop(0)
        total = total + addend
        if "BIAS" in epilogue:
            total = total + _along_minor_axis(op, rest.pop(0), total.ndim)
        active = _activation(epilogue, total)
        scaled = active * rest.pop(0) if rest else active  # An FP8 result has a scale too.
    results = [rounded(scaled, dtype_of(type))]
    if "AUX" in epilogue:
        results.append(rounded(total, dtype_of(type)))
    if config.get("damax_output"):
        results.append(np.float32(np.abs(active).max()))
    return [(*results, None) if is_tuple else results[0]]  # The last is a workspace.


def _along_minor_axis(op: ir.Operation, bias: Array, rank: int) -> Array:
    layouts = op.attributes.get("result_layout")
    minor = ir.DenseIntElementsAttr(ir.ArrayAttr(layouts)[0])[0] if layouts else rank - 1
    return bias.reshape(-1, *[1] * (rank - 1 - minor))


def _activation(epilogue: Sequence[str], x: Array) -> Array:
    if "RELU" in epilogue:
        return np.fmax(x, 0)  # cuBLAS does not promise to keep a NaN, so assume the worst.
    if "GELU" in epilogue:
        return np.asarray(x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2)
    return np.asarray(x / (1 + np.exp(-x))) if "SILU" in epilogue else x


def _top_k(op: ir.Operation, operands: Sequence[Array]) -> list[Any]:
    """The greatest of each row and their indices, the earlier of equals first."""
    (x,), values = operands, ir.RankedTensorType(ir.TupleType(op.result.type).get_type(0))
    config = ir.DictAttr(op.attributes["backend_config"])
    is_total = "order" in config and text_of(config["order"]) == "TOTAL"
    # No NaN is greater than a number, so without a total order assume the worst: it comes last.
    ranked = x if is_total or not is_float(x.dtype) else np.fmax(widened(x), -np.inf)
    ranks = np.argsort(~_keys(ranked, zeros_tie=not is_total), kind="stable")
    indices = ranks[..., : values.shape[-1]].astype(np.int32)
    return [(np.take_along_axis(x, indices, -1), indices, None)]


def _radix_sort(op: ir.Operation, operands: Sequence[Array]) -> list[Any]:
    """CUB's is stable. It sorts each row by the bits of the first operand, but its zeros tie."""
    keys = _keys(operands[0], zeros_tie=True)
    is_descending = ir.BoolAttr(ir.DictAttr(op.attributes["backend_config"])["descending"]).value
    ranks = np.argsort(~keys if is_descending else keys, kind="stable")
    return [(*(np.take_along_axis(each, ranks, -1) for each in operands), None)]


def _keys(x: Array, *, zeros_tie: bool) -> Array:
    if not is_float(x.dtype):
        return x
    return in_total_order(np.where(zeros_tie & (widened(x) == 0), 0.0, widened(x)))


def _convolution(op: ir.Operation, operands: Sequence[Array]) -> list[Any]:
    raise Unimplemented("cuDNN picks its algorithm on the device, and so how far a NaN spreads")


_CONVOLUTIONS = ("Forward", "BackwardInput", "BackwardFilter", "BiasActivationForward")
LIBRARY_CALLS: dict[str, ExtraOp] = {
    "__gpu$TopK": _top_k,
    **dict.fromkeys(["xla.gpu.ext.cub_sort_keys", "xla.gpu.ext.cub_sort_pairs"], _radix_sort),
    **dict.fromkeys(["__cublas$gemm", "__cublas$lt$matmul", "__cublas$lt$matmul$f8"], _matmul),
    **{f"__cudnn$conv{each}": _convolution for each in _CONVOLUTIONS},
}
