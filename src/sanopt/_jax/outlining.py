"""Lift one function out of a module, so that passes touch it and nothing else.

JAX shares callees between guarded and unguarded code, so they are copied, not moved.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from jaxlib.mlir import ir

from sanopt._jax import markers
from sanopt.passes.analysis.calls import PER_DEVICE
from sanopt.passes.analysis.graph import CALLED_FROM_UNGUARDED
from sanopt.passes.ir.functions import declare, functions, outline_function, references_in


@contextmanager
def outlined(module: ir.Module, name: str, *, is_per_device: bool) -> Iterator[ir.Module]:
    """A module whose `main` is the function `name`. Edits to it return to `module` on exit."""
    originals, part = functions(module), outline_function(module, name)
    marks = [CALLED_FROM_UNGUARDED] + [PER_DEVICE] * is_per_device
    for mark in marks:
        functions(part)["main"].attributes[mark] = ir.UnitAttr.get()

    yield part

    copies = functions(part)
    for mark in marks:
        del copies["main"].attributes[mark]
    renamed = _fresh_names(copies, taken={*originals, *copies}) | {"main": name}
    for old_name, function in copies.items():
        declare(function, renamed[old_name], "private")
        _redirect_calls(function, renamed)
        function.move_before(originals[name])
    originals[name].erase()


def _fresh_names(copies: dict[str, ir.Operation], taken: set[str]) -> dict[str, str]:
    numbers = count()
    fresh = {}
    for name in copies:
        candidates = (f"{markers.split(name)[0]}.{number}" for number in numbers)
        fresh[name] = next(each for each in candidates if each not in taken)
    return fresh


def _redirect_calls(function: ir.Operation, renamed: dict[str, str]) -> None:
    for name in {name for _, name in references_in(function)} & renamed.keys():
        ir.SymbolTable.replace_all_symbol_uses(name, renamed[name], function)
