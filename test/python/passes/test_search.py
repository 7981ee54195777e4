"""A seeded slice of the search, and checks that it can fail. For long runs see docs/testing.md."""

from itertools import product

import jaxlib
import numpy as np
import pytest
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from search import guards, running
from search.__main__ import main
from search.checking import Checker
from search.elementwise import apply
from search.operands import Draw, constant, given
from search.oracle import Reading, unexcused
from search.programs import ALL, SPACES, Program, kinds_of, program
from search.steps import NOT_SEARCHED, STEPS
from search.terms import F32, Type

import sanopt
from sanopt._pipeline import Pipeline
from sanopt._runtime import h100
from sanopt.passes.ir.functions import body, entry_function
from sanopt.passes.ir.ops import Trait, kinds_with
from sanopt.passes.targets import EXAMINED

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def programs(count):
    return list(filter(None, (program(0, number) for number in range(count))))


def of_size(size):
    return Program(f"{size}", [], "plain", "none", [reciprocal(array(*range(size)))])


def burden(module):
    module.operation.attributes["sym_name"] = ir.StringAttr.get("burdened")


def test_guards_for_this_compiler_hold():
    assert main(["--programs=400"]) == 0


def test_guards_for_any_compiler_hold():
    assert main(["--programs=150", "--seed=1", "--passes=nan-preserving{platform=any}"]) == 0


def test_no_hazard_that_is_dropped_for_this_compiler_shows():
    if jaxlib.__version__ not in EXAMINED["cpu"][1:]:
        pytest.skip("none is dropped")
    assert main(["--programs=400", "--seed=2", "--dropped"]) == 0


@pytest.mark.skipif(not h100.is_installed(), reason="needs the extra gpu-compiler")
@pytest.mark.parametrize("aim", [["--programs=80"], ["--programs=400", "--dropped"]], ids=" ".join)
def test_guards_hold_on_the_gpu_compiler(aim):
    assert main(["--backend=gpu-hlo", "--seed=3", *aim]) == 0


@pytest.mark.skipif(jaxlib.__version__ != "0.10.2", reason="needs the oldest jaxlib")
def test_a_hazard_that_is_dropped_wrongly_shows():
    too_new = "--passes=nan-preserving{version=0.12.2}"
    assert main(["--programs=300", "--seed=2", "--dropped", too_new]) > 0


@pytest.mark.skipif(jaxlib.__version__ not in EXAMINED["cpu"], reason="needs an examined jaxlib")
def test_it_checks_the_guards_that_jax_would_place():
    alone = ([each] for each in programs(40))
    assert any("replica_id" in str(guards.module_of(each, Checker().aim())) for each in alone)


def test_a_second_run_of_the_pass_changes_nothing():
    pipeline = Checker().aim()
    for each in programs(400):
        once = str(guards.module_of([each], pipeline))
        assert sanopt.run_passes(once, pipeline) == once, each


def test_a_hazard_that_is_switched_off_is_found(capsys):
    assert main(["--programs=200", "--without=fma"]) > 0
    assert " and should be " in capsys.readouterr().out


def refusing(monkeypatch, condition):
    def run(backend, module, trials, options, run=running.run):
        if condition(module, trials):
            raise sanopt.SanoptError("the compiler crashed")
        return run(backend, module, trials, options)

    monkeypatch.setattr(running, "run", run)


def test_a_run_that_checks_nothing_fails(monkeypatch):
    refusing(monkeypatch, lambda module, trials: True)
    with pytest.raises(sanopt.SanoptError, match="too few"):
        main(["--programs=4"])


def test_a_crash_that_only_a_guarded_batch_has_is_a_fault(monkeypatch):
    refusing(monkeypatch, lambda module, trials: "burdened" in module and len(trials[0]) > 1)
    (fault,) = Checker().faults([of_size(2), of_size(3)], Pipeline.of(burden))
    assert "only in company" in fault.message


def test_a_module_that_only_the_stock_compiler_takes_is_a_fault():
    def spoil(module):
        with ir.InsertionPoint.at_block_begin(body(entry_function(module))):
            stablehlo.CustomCallOp([], [], "no_such_kernel", has_side_effect=ir.BoolAttr.get(True))

    (fault,) = Checker().faults(programs(2)[:1], Pipeline.of(spoil))
    assert fault.kind == "refusal"


def test_the_program_that_compiles_too_slowly_is_singled_out(monkeypatch):
    *usual, slow = map(of_size, (2, 3, 4, 5))

    def run(backend, module, trials, options, run=running.run):
        is_slow = "burdened" in module and "5xf32" in module
        return run(backend, module, trials, options)[0], 5.0 if is_slow else 0.01

    monkeypatch.setattr(running, "run", run)
    checker, pipeline = Checker(), Pipeline.of([Checker().aim(), burden])
    assert not [fault for _ in range(3) for fault in checker.faults(usual, pipeline)]
    (fault,) = checker.faults([*usual, slow], pipeline)
    assert fault.programs == [slow]


def test_each_op_in_the_table_is_searched_or_says_why_not():
    numeric = Trait.ELEMENTWISE | Trait.COMPUTES | Trait.EXPANDS | Trait.MOVES
    assert kinds_with(numeric | Trait.REDUCES | Trait.CONTRACTS) - STEPS.keys() <= {*NOT_SEARCHED}


def test_one_sweep_has_every_pair_of_ops():
    numbers = range(0, len(ALL) ** 2 * len(SPACES), len(SPACES))
    assert {tuple(kinds_of(5, number)) for number in numbers} == set(product(ALL, ALL))


def array(*values):
    return given(Type((len(values),), F32), lambda _: np.float64(np.float32(values)))


def total(*values):
    x = array(*values)
    sums = (STEPS["reduce"](Draw(seed), x, axes=[0]) for seed in range(99))
    return next(
        each
        for each in sums
        if each.regions[0].results[0].kind == "add" and each.operands[1].kind == "constant"
    )


def reciprocal(x):
    return apply("divide", constant(1, x.type), x)


@pytest.mark.parametrize(
    ("term", "actual", "is_excused"),
    [
        pytest.param(total(3e38, 3e38, -3e38), np.inf, True, id="the order overflows"),
        pytest.param(total(3e38, 1, -3e38), np.inf, False, id="no order overflows"),
        pytest.param(total(3e38, 3e38), 1, False, id="two terms have no order"),
        pytest.param(total(1, 2, np.nan), 3, False, id="no order loses a NaN"),
        pytest.param(reciprocal(total(1e9, 1, -1e9)), np.inf, True, id="the order absorbs"),
        pytest.param(reciprocal(total(9, 1, -9)), np.inf, False, id="no order absorbs"),
        pytest.param(apply("exponential", array(88.72284)), 1, True, id="a last bit overflows"),
        pytest.param(apply("exponential", array(88.7)), np.inf, False, id="an early overflow"),
        pytest.param(apply("exponential", array(88.72284)), np.nan, False, id="no last bit is NaN"),
        pytest.param(apply("log", array(1e-40)), -92, True, id="a subnormal"),
        pytest.param(apply("log", array(2e-38)), -np.inf, False, id="a small normal number"),
    ],
)
def test_an_excuse_is_as_narrow_as_the_promise(term, actual, is_excused):
    actual = np.full(term.shape, actual, F32)
    assert unexcused(term, Reading(0), actual, 0).all(), "this is the likeliest result"
    assert unexcused(term, Reading(0), actual, 200).any() != is_excused


def test_some_reading_leaves_every_nan_its_sign():
    """A long sort depends on all of the signs at once, so chance alone would never find them."""
    nans, rng = np.tile([np.nan, -np.nan], 50), np.random.default_rng(0)
    signs = (np.signbit(Reading(0, rng).signed(nans)) for _ in range(40))
    assert any((each == np.signbit(nans)).all() for each in signs)
