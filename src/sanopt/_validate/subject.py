"""The module under test, and the ways to run it. Each runs in a worker: see `jobs`."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from numbers import Real
from typing import Any, cast

from jaxlib.mlir import ir

from sanopt._pipeline import Pipeline
from sanopt._pipeline.targets import aimed_at, target_of
from sanopt._process import Worker, shared_worker
from sanopt._runtime.arrays import Array
from sanopt._validate.backends import XLA, Backend, RunFunction, importable_name
from sanopt._validate.errors import CannotRun
from sanopt.passes.consumers import CONSUMERS
from sanopt.passes.ir.diagnostics import SanoptError
from sanopt.passes.ir.functions import bytecode, partitions, private_copy
from sanopt.passes.targets import Platform, Target

TIMEOUT = 120.0
_DAY = 24 * 60 * 60
_IMPORT_SECONDS = 60  # A short limit on each run must leave a compiler time to load.
_EXAMINE = "sanopt._validate.backends:examine"
_JOBS = "sanopt._validate.jobs"


@dataclass(frozen=True)
class Compiler:
    """What compiles and runs the stock and the guarded module."""

    backend: Backend = Backend(XLA, "cpu")
    timeout: float = TIMEOUT
    options: Mapping[str, Any] = field(default_factory=dict)  # XLA's.
    is_plugin: bool = False  # Whether the passes run inside JAX, which also sets XLA's options.

    @classmethod
    def named(
        cls, backend: "str | RunFunction" = XLA, platform: str = "cpu", timeout: float = TIMEOUT
    ) -> "Compiler":
        """Raises `SanoptError` if it is not to be had here."""
        if not (isinstance(timeout, Real) and 0 < timeout <= _DAY):
            raise SanoptError(
                f"timeout must be above 0 and at most {_DAY} seconds, not {timeout!r}"
            )
        if (name := importable_name(backend)) == XLA:
            if platform != "cpu":
                shared_worker().call(f"{_JOBS}:check_platform", platform)
            return cls(Backend(XLA, platform), timeout)
        if platform != "cpu":
            raise SanoptError(f"platform is for XLA on this machine, not for the back end '{name}'")
        try:
            examined = _worker(name).call(_EXAMINE, name, timeout=timeout + _IMPORT_SECONDS)
        except SanoptError as error:
            raise SanoptError(f"cannot load the back end '{name}': {error.message}") from None
        return cls(examined, timeout)

    @property
    def platform(self) -> str:
        """The one that a function is lowered for, and an export bound to."""
        return self.backend.platform or "cpu"

    @property
    def target(self) -> Platform:
        """Its name in `nan-preserving{platform=...}`."""
        name, platform, _ = self.backend
        return cast(Platform, name) if name in CONSUMERS else target_of([platform or name])

    def aim(self, pipeline: Pipeline) -> Pipeline:
        """The passes as the plugin, or a user who has this compiler in mind, would set them."""
        consumer = CONSUMERS.get(self.target)
        if consumer and not consumer.is_guarded_by_default:
            return aimed_at(Target(self.target), pipeline)
        return aimed_at(self.target, pipeline) if self.is_plugin and not consumer else pipeline


@dataclass(frozen=True)
class Variant:
    """The module as it is, or with some passes or guards, and how to compile it."""

    code: bytes
    backend: Backend
    options: tuple[tuple[str, Any], ...] = ()
    refusal: str | None = None  # Why the plugin would not compile it with these options.


class Subject:
    """Each way to run it raises `CannotRun` if it fails."""

    def __init__(self, module: ir.Module, compiler: Compiler) -> None:
        self.module, self.backend, self.compiler = module, compiler.backend, compiler
        self._shared_worker = shared_worker(partitions(module))
        options = compiler.options if self.backend.platform else {}
        self.stock = Variant(bytecode(module), self.backend, tuple(options.items()))

    def variant(self, change: Callable[[ir.Module], object]) -> Variant:
        """The module after `change`, which gets a copy of its own."""
        copy = private_copy(self.module)
        with copy.context, ir.Location.unknown():
            change(copy)
        return replace(self.stock, code=bytecode(copy))

    def guarded(self, pipeline: Pipeline) -> Variant:
        """As the user would run it: inside JAX, an option may stand in for some of the guards."""
        pipeline = self.compiler.aim(pipeline)
        variant = self.variant(pipeline.run)
        if not (self.compiler.is_plugin and self.backend.platform):
            return variant
        from sanopt._validate.plugin import as_plugin_compiles  # It imports jax.

        try:
            module, options = as_plugin_compiles(variant.code, pipeline, self.compiler.options)
        except SanoptError as error:
            return replace(variant, refusal=error.message)
        return replace(variant, code=bytecode(module), options=options)

    def on_backend(self, variant: Variant, inputs: list[Array]) -> list[Array]:
        way = f"{'stock' if variant is self.stock else 'guarded'} {self.backend.title}"
        worker = self._shared_worker if self.backend.name == XLA else _worker(self.backend.name)
        return list(self._call(worker, way, "on_backend", variant, inputs))

    def on_reference(self, inputs: list[Array]) -> tuple[list[Array], set[str]]:
        results, ops_on_xla = self._ask_reference("on_reference", inputs)
        return results, ops_on_xla

    def open_elements(self, inputs: list[Array], results: list[Array]) -> list[Array]:
        return list(self._ask_reference("open_elements", inputs, results))

    def _ask_reference(self, job: str, *args: Any) -> Any:
        return self._call(self._shared_worker, "the reference", job, self.stock, *args)

    def _call(self, worker: Worker, way: str, job: str, *args: Any) -> Any:
        try:
            return worker.call(f"{_JOBS}:{job}", *args, timeout=self.compiler.timeout)
        except SanoptError as error:
            _, message, frame = error.diagnostics[0]
            kind = type(error) if isinstance(error, CannotRun) else CannotRun
            raise kind(f"{way}: {message}" + (f" ({frame})" if frame else "")) from None


def _worker(backend: str) -> Worker:
    """A back end has a process to itself, where it cannot disturb the reference."""
    return _worker_that_imports(backend, tuple(sys.path))


@lru_cache
def _worker_that_imports(backend: str, path: tuple[str, ...]) -> Worker:
    """A worker keeps the `sys.path` that it started with, so another path needs another worker."""
    return Worker()
