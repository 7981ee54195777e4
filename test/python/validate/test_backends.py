"""Validating on other compilers, and the conformance run."""

import json
import subprocess
import sys
from functools import wraps
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sanopt
from sanopt._pipeline import Pipeline
from sanopt._validate.conformance import check_hazards
from sanopt._validate.subject import Compiler
from sanopt.passes.hazards import all_hazards

X, KEEP = np.float32([1, np.nan, 2]), np.array([True, False, True])

BACKENDS = """
import os, time
import numpy as np
from sanopt._runtime.xla import run as on_xla

def xla(module, inputs): return on_xla(module, inputs)
def drops_nan(module, inputs): return [np.nan_to_num(each) for each in on_xla(module, inputs)]
def broken(module, inputs): return FAULTS[int(inputs[0])]()
def raises(module, inputs): raise KeyError("multiply")
def rejects(): raise RuntimeError("Compilation failed:\\n  no such op\\n" + "%0 = op\\n" * 9999)
def stacks(module, inputs): return [np.stack([each, each]) for each in on_xla(module, inputs)]
def no_log(module, inputs):
    if "stablehlo.log" in module: raise NotImplementedError("log")
    return on_xla(module, inputs)

FAULTS = [
    lambda: {}["multiply"], lambda: None, lambda: [np.zeros(3)], lambda: [[[1], [1, 2]]],
    lambda: [lambda: 0], os.abort, lambda: time.sleep(100), rejects,
]
"""


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backends")
    (folder / "my_compiler.py").write_text(BACKENDS)
    (folder / "aborts.py").write_text("import os; os.abort()")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder


def masked(x, keep):
    return x * keep


def test_a_function_by_name_or_as_it_is():
    from my_compiler import xla

    for backend in ("my_compiler:xla", xla):
        report = sanopt.validate(masked, X, KEEP, backend=backend)
        assert str(report).startswith("holds with the guards; differs on stock my_compiler:xla")
        assert report.differences[0].family == "mul_bool"


def test_a_back_end_that_defeats_the_guards_differs():
    assert sanopt.validate(masked, X, KEEP, backend="my_compiler:drops_nan").verdict == "differs"


FAILURES = [
    "it raised KeyError: 'multiply'",
    "it returned NoneType",
    "it returned [float64[3]], not [float32[]]",
    "it raised ValueError",
    "it returned [object[]]",
    "it crashed (Abort",
    "time limit of 1 s",
    "it raised RuntimeError: Compilation failed: no such op",
]


@pytest.mark.parametrize("reason", FAILURES)
def test_a_broken_back_end_is_contained(reason):
    fault, timeout = float(FAILURES.index(reason)), 1 if "limit" in reason else 120
    report = sanopt.validate(jnp.negative, fault, backend="my_compiler:broken", timeout=timeout)
    assert report.verdict == "could not check"
    assert reason in report.reason
    assert len(report.reason) < 500


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        ("gpu_hlo", "did you mean 'gpu-hlo'"),
        ("gone:run", "No module named"),
        ("aborts:run", "cannot load the back end 'aborts:run': it crashed"),
        (None, "a name or a function, not None"),
        (lambda: 0, "top of"),
        (wraps(masked)(lambda: 0), "top of"),
        (json.JSONDecoder().decode, "top of"),
    ],
)
def test_a_back_end_that_cannot_be_found_is_an_error(backend, message):
    with pytest.raises(sanopt.SanoptError, match=message):
        sanopt.validate(masked, X, KEEP, backend=backend)


@pytest.mark.skipif(not find_spec("iree"), reason="needs sanopt[iree]")
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_iree(dtype):
    whole = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:1], "d"), jax.P())

    def model(x, keep):
        return jax.lax.with_sharding_constraint(x * keep, whole), x[0]

    report = sanopt.validate(model, X.astype(dtype), KEEP, backend="iree")
    assert (report.verdict, report.stock_verdict) == ("holds", "differs")


def test_the_conformance_run_tells_a_hazard_from_a_failed_guard():
    chosen = ("x * convert(p) ->", "a / b -> div.full")
    hazards = [each for each in all_hazards() if each.rewrite.startswith(chosen)]
    for passes, verdict in [("nan-preserving", "holds"), ("cse", "differs")]:
        report = check_hazards(hazards, Pipeline.of(passes), Compiler.named("my_compiler:xla"))
        rows = {each.family: (each.stock_verdict, each.verdict) for each in report.hazards}
        assert rows == {"mul_bool": ("differs", verdict), "approximate_divide": ("holds", "holds")}
        assert report.ok == ("FAIL" not in str(report)) == (verdict == "holds")


def conformance(backend, *families):
    hazards = [each for each in all_hazards() if each.family in families]
    compiler = Compiler.named(f"my_compiler:{backend}")
    return check_hazards(hazards, Pipeline.of("nan-preserving"), compiler)


def test_a_compiler_for_one_device_can_conform():
    report = conformance("xla", "collective_regroup", "log_exp")
    assert "needs 2 cpu devices" in str(report)
    assert report.ok


def test_what_a_back_end_declines_is_skipped_but_proves_nothing():
    report = conformance("no_log", "mul_bool", "log_exp")
    assert report.ok
    assert {each.family for each in report.hazards if each.skipped} == {"log_exp"}
    assert conformance("no_log", "log_exp").verdict == "could not check"


def test_right_values_in_the_wrong_shape_do_not_conform():
    assert conformance("stacks", "mul_bool").verdict == "could not check"


def test_the_command_finds_a_back_end_in_the_working_directory(folder):
    command = [sys.executable, "-Pm", "sanopt.tools.validate", "--hazards", "--json"]
    done = subprocess.run(
        [*command, "--backend=my_compiler:raises"], capture_output=True, cwd=folder
    )
    rows = json.loads(done.stdout)["hazards"]
    assert (done.returncode, len(rows)) == (4, len(all_hazards()))
    assert all("KeyError" in each["reason"] for each in rows)
