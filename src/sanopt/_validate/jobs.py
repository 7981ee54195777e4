"""What the worker process does. Modules arrive as bytecode, and stay compiled between trials."""

from contextlib import suppress
from functools import lru_cache

import numpy as np
from jaxlib.mlir import ir

from sanopt._runtime.arrays import Array, DType, classes, dtype_of
from sanopt._runtime.xla import Executable, devices, refine_shapes
from sanopt._validate.allowed_semantics import alternatives
from sanopt._validate.backends import XLA, load
from sanopt._validate.errors import EndlessLoop, Unimplemented
from sanopt._validate.reference import Reference
from sanopt._validate.subject import Variant
from sanopt.passes.ir.diagnostics import SanoptError
from sanopt.passes.ir.functions import entry_function, function_type

_LONGEST_CAUSE = 300  # A compiler's error can hold the whole module.

Types = tuple[tuple[tuple[int, ...], DType], ...]


def check_platform(platform: str) -> None:
    devices(platform)


def on_backend(variant: Variant, inputs: list[Array]) -> list[Array]:
    if variant.backend.name == XLA:
        return _executable(variant, _types(inputs))(inputs)
    text, expected = _text_and_result_types(variant, _types(inputs))
    try:
        results = load(variant.backend.name)(text, inputs, **dict(variant.options))
        if not isinstance(results, list | tuple):
            raise SanoptError(f"it returned {type(results).__name__}, not a list of arrays")
        arrays = [np.asarray(each) for each in results]
    except SanoptError:
        raise
    except Exception as error:
        kind = Unimplemented if isinstance(error, NotImplementedError) else SanoptError
        cause = " ".join(str(error).split())
        cause = cause[:_LONGEST_CAUSE] + " ..." * (len(cause) > _LONGEST_CAUSE)
        raise kind(f"it raised {type(error).__name__}: {cause}".removesuffix(": ")) from None
    if _types(arrays) != expected:
        raise SanoptError(f"it returned {_listed(_types(arrays))}, not {_listed(expected)}")
    return arrays


def on_reference(variant: Variant, inputs: list[Array]) -> tuple[list[Array], set[str]]:
    """The results, and the names of the ops that only XLA could run."""
    reference = _reference(variant, _types(inputs))
    return reference.run(inputs), reference.ops_on_xla


def open_elements(variant: Variant, inputs: list[Array], results: list[Array]) -> list[Array]:
    """For each of the reference's results, a mask of the elements that the promise leaves out."""
    reference = _reference(variant, _types(inputs))
    masks = [np.zeros(result.shape, bool) for result in results]
    on_gpu = variant.backend.platform in ("gpu", "cuda")
    for semantics in alternatives(on_xla=variant.backend.name == XLA, on_gpu=on_gpu):
        with np.errstate(all="ignore"), suppress(EndlessLoop):
            moved = reference.run(inputs, semantics)
            for mask, result, other in zip(masks, results, moved, strict=True):
                mask |= classes(result) != classes(other)
    return masks


def _types(inputs: list[Array]) -> Types:
    return tuple((each.shape, each.dtype) for each in inputs)


def _listed(types: Types) -> str:
    return f"[{', '.join(f'{dtype}{list(shape)}' for shape, dtype in types)}]"


def _refined(variant: Variant, types: Types) -> ir.Module:
    return refine_shapes(variant.code, [np.empty(shape, dtype) for shape, dtype in types])


def _platform(variant: Variant) -> str:
    """Where this machine's XLA runs, if it is needed."""
    return (variant.backend.name == XLA and variant.backend.platform) or "cpu"


@lru_cache(maxsize=16)
def _text_and_result_types(variant: Variant, types: Types) -> tuple[str, Types]:
    module = _refined(variant, types)
    results = function_type(entry_function(module)).results
    return str(module), tuple((tuple(ir.ShapedType(t).shape), dtype_of(t)) for t in results)


@lru_cache(maxsize=16)
def _executable(variant: Variant, types: Types) -> Executable:
    return Executable(
        _refined(variant, types), platform=_platform(variant), options=dict(variant.options)
    )


@lru_cache(maxsize=1)
def _reference(variant: Variant, types: Types) -> Reference:
    return Reference(_refined(variant, types), _platform(variant))
