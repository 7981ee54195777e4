"""The body of `sanopt-validate`."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import TypeVar

import numpy as np
from jaxlib.mlir import ir

from sanopt._io.inputs import load_inputs
from sanopt._io.reading import display_name
from sanopt._io.runnable import load_runnable
from sanopt._pipeline import DEFAULT_PASSES, Pipeline
from sanopt._report import counted, print_diagnostics, print_report
from sanopt._runtime.arrays import Array
from sanopt._validate import Validation
from sanopt._validate.backends import XLA, built_in
from sanopt._validate.checker import TRIALS, check, check_trials, differs
from sanopt._validate.subject import TIMEOUT, Compiler
from sanopt.passes.ir.diagnostics import SanoptError
from sanopt.passes.ir.functions import entry_function, nested_ops
from sanopt.passes.ir.ops import kind_of
from sanopt.tools._flags import FILE_HELP, FOUND, shared_parser
from sanopt.tools.driver.output import write_output

T = TypeVar("T")

# From the best outcome to the worst. argparse has status 2.
_STATUSES = {"holds": 0, "could not check": 4, "error": 1, "differs": FOUND}

_DESCRIPTION = """\
Run modules stock, guarded and on the reference, and compare the class
(NaN, +Inf, -Inf or finite) of every output element."""
_EPILOG = """\
exit status (the worst of all files):
  0  holds: with the guards, every output has the reference's class
  4  could not check
  1  bad input
  3  differs: even with the guards, an output has another class"""


def drive(words: Sequence[str]) -> int:
    """Carry out a command line and return its exit status."""
    flags = _parse_flags(words)
    if flags.hazards or flags.reduce:  # Only these two use jax outside the workers.
        import jax

        jax.config.update("jax_platforms", "cpu")  # type: ignore[no-untyped-call]
    if ":" in flags.backend:
        sys.path.append(os.getcwd())
    validator = _Validator(flags)
    outcomes = [validator.check_hazards()] if flags.hazards else validator.check_files()
    return _STATUSES[max(outcomes, key=list(_STATUSES).index)]


def _parse_flags(words: Sequence[str]) -> Namespace:
    parser = shared_parser("sanopt-validate", _DESCRIPTION, _EPILOG, passes="nan-preserving")

    def setting(flag: str, metavar: str, default: object, help: str) -> None:
        help += " (default: %(default)s)"
        parser.add_argument(flag, type=type(default), metavar=metavar, default=default, help=help)

    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help=FILE_HELP)
    setting("--backend", "NAME", XLA, f"{', '.join(built_in())}, or package.module:function")
    setting("--trials", "N", TRIALS, "how many sets of special values, without --inputs")
    setting("--seed", "N", 0, "the seed of the special values")
    setting("--timeout", "SECONDS", TIMEOUT, "the limit for one run")
    add("--fail-on-stock", action="store_true", help="count a difference without the guards too")
    add("--hazards", action="store_true", help="in place of files, run each hazard's example")
    add("--reduce", metavar="OUT", help="shrink a FILE that differs; its inputs go to OUT.npz")
    flags = parser.parse_intermixed_args(words)
    if flags.hazards and (flags.files or flags.inputs or flags.reduce):
        parser.error("--hazards takes no FILE, --inputs or --reduce")
    if not (flags.hazards or flags.files):
        parser.error("give a FILE, or --hazards")
    if flags.reduce is not None and (problem := _why_not_reduce(flags)):
        parser.error(f"--reduce {problem}")
    return flags


def _why_not_reduce(flags: Namespace) -> str | None:
    """Asked first, since a reduction can take minutes."""
    if len(flags.files) != 1:
        return "takes one FILE"
    if flags.reduce == "-":
        return "writes two files, so OUT cannot be stdout"
    folder, name = os.path.split(flags.reduce)
    written = {Path(each).resolve() for each in (flags.reduce, f"{flags.reduce}.npz")}
    if not (name and Path(folder).is_dir()) or any(each.is_dir() for each in written):
        return f"needs a file's name in a folder that exists, not '{flags.reduce}'"
    lost = [
        each for each in (*flags.files, flags.inputs) if each and Path(each).resolve() in written
    ]
    return f"would overwrite '{lost[0]}'; name another OUT" if lost else None


class _Validator:
    """Each check prints its report, and gives its outcome as a key of `_STATUSES`."""

    def __init__(self, flags: Namespace) -> None:
        self.flags = flags
        self.pipeline = Pipeline.of(flags.passes or DEFAULT_PASSES)
        check_trials(flags.trials, flags.seed)
        self.compiler = Compiler.named(flags.backend, flags.platform, flags.timeout)

    def check_hazards(self) -> str:
        from sanopt._validate.conformance import check_hazards, hazards_for  # It imports jax.

        with _progress(hazards_for(self.compiler)) as hazards:
            report = check_hazards(hazards, self.pipeline, self.compiler)
        if self.flags.json:
            print(json.dumps(report.to_json(), indent=2))
        else:
            print_report(report)
        return self._outcome(report.verdict, report.stock_verdict)

    def check_files(self) -> list[str]:
        records, outcomes = [], []
        with _progress(self.flags.files) as files:
            for path in files:
                try:
                    report = self._check_file(path)
                except SanoptError as error:
                    print_diagnostics(error.diagnostics)
                    records.append({"file": path, "error": str(error)})
                    outcomes.append("error")
                else:
                    records.append({"file": path, **report.to_json()})
                    outcomes.append(self._outcome(report.verdict, report.stock_verdict))
        if self.flags.json:
            print(json.dumps(records, indent=2))
        elif len(outcomes) > 1:
            counts = (f"{name}: {outcomes.count(name)}" for name in _STATUSES if name in outcomes)
            print(f"{len(outcomes)} files; {', '.join(counts)}")
        return outcomes

    def _check_file(self, path: str) -> Validation:
        flags, pipeline, compiler = self.flags, self.pipeline, self.compiler
        module = load_runnable(Path(path), compiler.platform)
        inputs = load_inputs(flags.inputs, module) if flags.inputs else None
        report = check(module, inputs, pipeline, compiler, trials=flags.trials, seed=flags.seed)
        if not flags.json:
            print_report(report, f"{display_name(path)}: ")
        if flags.reduce:
            self._reduce(module, report)
        return report

    def _reduce(self, module: ir.Module, report: Validation) -> None:
        from sanopt._validate.reducer import reduce_module  # It imports jax.

        if (outcome := self._outcome(report.verdict, report.stock_verdict)) != "differs":
            hint = " with the guards; see --fail-on-stock" if report.differences else ""
            reason = f"no output differs{hint}" if outcome == "holds" else "it could not be checked"
            print_diagnostics([f"sanopt: note: nothing to reduce, as {reason}"])
            return
        found = report.differences[0]  # One that breaks the promise, if there is any.
        stock = not found.guarded_differs
        fails = partial(differs, pipeline=self.pipeline, compiler=self.compiler, stock=stock)
        _write_reduced(self.flags.reduce, *reduce_module(module, found.inputs, fails))

    def _outcome(self, guarded: str, stock: str) -> str:
        return stock if self.flags.fail_on_stock and stock == "differs" else guarded


def _write_reduced(path: str, module: ir.Module, inputs: Sequence[Array]) -> None:
    values = (np.array2string(each, threshold=16, separator=", ").split() for each in inputs)
    comments = "".join(f"// %arg{at} = {' '.join(each)}\n" for at, each in enumerate(values))
    np.savez(archive := BytesIO(), *inputs)
    write_output(path, [f"{comments}{module}".encode()])
    write_output(f"{path}.npz", [archive.getvalue()])
    inside = nested_ops(entry_function(module))[1:]
    ops = counted(sum(kind_of(each.name) != "return" for each in inside), "op")
    print_diagnostics([f"{path}: note: reduced to {ops}; inputs in {path}.npz"])


@contextmanager
def _progress(items: Sequence[T]) -> Iterator[Iterator[T]]:
    if not sys.stderr.isatty():
        yield iter(items)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True),
        redirect_stdout=sys.stdout.isatty(),  # Reports that go to a file must still get there.
        transient=True,
    ) as progress:
        yield iter(progress.track(items, description="Validating"))
