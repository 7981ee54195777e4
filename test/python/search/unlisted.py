"""An elementwise op of the table is searched even if it has no meaning in NumPy.

It then means what XLA computes for it alone, so only a rewrite with its neighbours can show.
"""

from functools import cache, partial, reduce

import numpy as np
from jaxlib.mlir import ir

from sanopt import SanoptError
from sanopt._runtime.xla import Executable
from sanopt.passes.ir.ops import Trait, kinds_with
from search.elementwise import on_floats
from search.operands import given
from search.oracle import smallest_normal
from search.steps import NOT_SEARCHED, STEPS, step
from search.terms import CONTEXT, F32, Term, Type, module_text, require


def _alone(kind, count, type):
    return module_text([Term(kind, [given(type, lambda _: None) for _ in range(count)], type)])


@cache
def _operand_count(kind):
    """0 if this jaxlib lacks the op, or if it does not take floats."""
    for count in 1, 2, 3:
        try:
            ir.Module.parse(_alone(kind, count, Type((), F32)), CONTEXT)
        except ir.MLIRError:
            continue
        return count
    return 0


@cache
def _compiled(kind, type):
    return Executable(_alone(kind, _operand_count(kind), type))


@cache
def _is_supported(kind, dtype):
    try:
        return bool(_operand_count(kind) and _compiled(kind, Type((), dtype)))
    except SanoptError:
        return False


def _extend(kind, draw, x):
    require(x.domain == "f" and x.dtype.itemsize > 1 and _is_supported(kind, x.dtype))

    def exact(*values):
        values = [each.astype(x.dtype) for each in np.broadcast_arrays(*values)]
        return _compiled(kind, x.type.sized(values[0].shape))(values)[0].astype(float)

    def meaning(reading, *values):
        """XLA:CPU flushes subnormal operands and results, which another compiler may keep."""
        tiny = smallest_normal(x.dtype)
        normal = (np.where((v != 0) & (abs(v) < tiny), np.copysign(tiny, v), v) for v in values)
        values = list(map(reading.choose, values, normal))
        result = on_floats(kind, x.dtype, reading, *values, function=exact)
        is_small = reduce(np.logical_or, ((v != 0) & (abs(v) < tiny**0.5) for v in values))
        kept = reading.choose(result, np.copysign(tiny / 2, result))
        return np.where(is_small & (result == 0), kept, result)

    return Term(kind, draw.beside(x, _operand_count(kind)), x.type, meaning)


for each in kinds_with(Trait.ELEMENTWISE) - STEPS.keys() - NOT_SEARCHED.keys():
    step(each)(partial(_extend, each))
