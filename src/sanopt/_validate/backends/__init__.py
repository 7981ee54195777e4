"""Compilers other than this machine's XLA. Each file here is one, named after the file.

A back end is a function `run(module, inputs)`, from StableHLO text and the arrays for its `main`
to the arrays that it returns. Its file may also set two names:

- `NOTE`, which every report on it carries;
- `PLATFORM`, if it is XLA for one of JAX's platforms. `run` then takes XLA's options as keywords.
"""

import sys
from collections.abc import Callable
from pkgutil import iter_modules, resolve_name
from typing import NamedTuple, TypeAlias

from sanopt._runtime.arrays import Array
from sanopt.passes.ir.diagnostics import SanoptError

XLA = "xla"

RunFunction: TypeAlias = Callable[[str, list[Array]], list[Array]]


class Backend(NamedTuple):
    name: str  # As the user gives it.
    platform: str | None = None
    note: str | None = None

    @property
    def title(self) -> str:
        return "XLA" if self.name == XLA else self.name


def built_in() -> list[str]:
    return [XLA, *(each.name.replace("_", "-") for each in iter_modules(__path__))]


def importable_name(backend: "str | RunFunction") -> str:
    """The name by which another process can find `backend`."""
    if isinstance(backend, str):
        if ":" not in backend and backend not in built_in():
            raise SanoptError.unknown("back end", backend, [*built_in(), "package.module:function"])
        return backend
    if not callable(backend):
        raise SanoptError(f"a back end is a name or a function, not {backend!r}")
    module, name = getattr(backend, "__module__", ""), getattr(backend, "__qualname__", "")
    # A bound method or a wrapper has another function's name, so the worker would run that one.
    if module == "__main__" or getattr(sys.modules.get(module), name, None) is not backend:
        raise SanoptError("a back end runs in another process, so define it at the top of a module")
    return f"{module}:{name}"


def load(name: str) -> Callable[..., list[Array]]:
    """Import a back end. That can crash, so it is for the worker to do."""
    try:
        run: Callable[..., list[Array]] = resolve_name(
            name if ":" in name else f"{__name__}.{name.replace('-', '_')}:run"
        )
    except Exception as error:
        cause = error.message if isinstance(error, SanoptError) else str(error)
        raise SanoptError(cause) from None
    if not callable(run):
        raise SanoptError("it is not a function")
    return run


def examine(name: str) -> Backend:
    """Load a back end, in its worker, for what its file says of it."""
    run = load(name)
    if ":" in name:
        return Backend(name)
    home = sys.modules[run.__module__]
    return Backend(name, getattr(home, "PLATFORM", None), getattr(home, "NOTE", None))
