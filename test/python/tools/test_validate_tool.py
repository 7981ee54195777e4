"""`sanopt-validate`, run as a user runs it."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import jax
import numpy as np
import pytest
from driver_support import MASKED

COMMAND = [sys.executable, "-m", "sanopt.tools.validate"]

OPAQUE = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.custom_call @nowhere(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("masked.mlir", "[red]masked.mlir"):
        (tmp_path / name).write_text(MASKED)
    (tmp_path / "opaque.mlir").write_text(OPAQUE)
    (tmp_path / "broken.mlir").write_text("func.func @main(")
    np.savez("args.npz", np.float32([1, 2, np.inf, 4]), np.zeros(4, bool))


def validate(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)


def test_given_inputs_and_failing_on_stock():
    done = validate("masked.mlir", "--inputs", "args.npz", "--fail-on-stock")
    assert (done.returncode, done.stderr) == (3, "")
    assert done.stdout.splitlines()[:3] == [
        "masked.mlir: holds with the guards; differs on stock XLA",
        "masked.mlir:3:8: warning: stock XLA changes a class [mul_bool]:"
        " x * convert(p) -> select(p, x, 0)",
        "  output 0 at [2]: reference nan, stock 0.0, guarded nan",
    ]


def test_bad_files_do_not_stop_the_rest():
    done = validate(
        "broken.mlir", "gone.mlir", "opaque.mlir", "masked.mlir", "--json", "--pass=cse"
    )
    verdicts = [record.get("verdict") for record in json.loads(done.stdout)]
    assert (done.returncode, verdicts) == (3, [None, None, "could not check", "differs"])
    assert [line.partition(": error: ")[0] for line in done.stderr.splitlines()] == [
        "broken.mlir:1:16",
        "sanopt",
    ]


def test_progress_goes_to_the_terminal_and_reports_to_the_pipe():
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "[red]masked.mlir", "opaque.mlir"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):
            while chunk := reader.read(4096):
                shown += chunk
        lines = process.stdout.read().splitlines()
    assert process.returncode == 4
    assert b"Validating" in shown
    assert lines[0].startswith("[red]masked.mlir: holds with the guards")
    assert lines[-1] == "2 files; holds: 1, could not check: 1"


def test_a_missing_gpu_is_an_error():
    if jax.default_backend() == "gpu":
        pytest.skip("this machine has a GPU")
    done = validate("masked.mlir", "--platform", "gpu")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "sanopt: error: JAX finds no gpu device on this machine\n"


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("./masked.mlir", "would overwrite 'masked.mlir'"),
        ("args", "would overwrite 'args.npz'"),
        *((each, "in a folder that exists") for each in ("", ".", "new/", "nowhere/small.mlir")),
    ],
)
def test_a_bad_place_for_the_reduced_module_is_refused_at_once(out, cause):
    done = validate("masked.mlir", "--inputs=args.npz", f"--reduce={out}", "--fail-on-stock")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_file_that_could_not_be_checked_is_not_said_to_agree():
    assert "as it could not be checked" in validate("opaque.mlir", "--reduce=small").stderr


def test_a_reduced_module_still_differs_on_the_inputs_beside_it():
    assert "nothing to reduce" in validate("masked.mlir", "--trials=1", "--reduce=small").stderr
    assert not os.path.exists("small")
    done = validate("masked.mlir", "--inputs=args.npz", "--reduce=small", "--fail-on-stock")
    assert done.returncode == 3
    with open("small") as file:
        assert file.read().startswith("// %arg0 = [inf]\n// %arg1 = [False]\nmodule")
    assert validate("small", "--inputs=small.npz", "--fail-on-stock").returncode == 3
