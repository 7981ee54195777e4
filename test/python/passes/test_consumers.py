"""The targets `iree`, `litert` and `coreml`, on those compilers. Each skips without its extra."""

from importlib import import_module, metadata

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hazard_examples import arguments, function, is_right
from known_cases import CASES

import sanopt
from sanopt._runtime.arrays import classes
from sanopt.passes.consumers import CONSUMERS
from sanopt.passes.hazards import all_hazards

pytestmark = pytest.mark.filterwarnings("ignore:.*stays at risk")
PACKAGES = {"iree": "iree.compiler", "litert": "litert_converter", "coreml": "stablehlo_coreml"}
X = np.linspace(-2, 2, 32, dtype="f").reshape(4, 8)


def need(name):
    return pytest.importorskip(PACKAGES[name], reason=f"needs the '{name}' extra")


def backend(name):
    need(name)
    return import_module(f"sanopt._validate.backends.{name}")


def is_mended(case):
    """The guard stays, since a converted model may meet any runtime."""
    if case not in ("exp(NaN) -> 0", "first axis", "beside its log"):
        return False
    return tuple(map(int, metadata.version("ai-edge-litert").split(".")[:2])) >= (2, 5)


def lower(fn, inputs, x64=False):
    with jax.enable_x64(x64):
        return jax.jit(fn, keep_unused=True).lower(*inputs).as_text()


def guarded(text, platform):
    return sanopt.run_passes(text, f"nan-preserving{{platform={platform}}}")


def coreml_ops(text):
    """Core ML runs only on Apple's systems, so this stops at the optimised program."""
    import coremltools
    from jax.interpreters.mlir import ir, make_ir_context

    converter, target = need("coreml"), coremltools.target.iOS18
    program = coremltools.convert(
        converter.convert(ir.Module.parse(text, make_ir_context()), target),
        source="milinternal",
        convert_to="milinternal",
        minimum_deployment_target=target,
        pass_pipeline=converter.build_pass_pipeline(),
    )
    kinds = [op.op_type for op in program.functions["main"].operations]
    return [each for each in kinds if each not in ("cast", "const")]


def litert_ops(text):
    litert = backend("litert")
    interpreter = litert.Interpreter(model_content=litert.convert(text)[0])
    return [op["op_name"] for op in interpreter._get_ops_details()]


def test_the_shared_rewrites_are_hazards():
    rewrites = {hazard.rewrite for hazard in all_hazards()}
    assert {name for each in CONSUMERS.values() for name in each.shares or ()} <= rewrites


@pytest.mark.parametrize(
    "hazard", [h for h in all_hazards() if h.platform in CONSUMERS], ids=lambda h: h.rewrite
)
def test_a_consumers_own_hazard_is_real_and_is_guarded_or_reported(hazard):
    run, example = backend(hazard.platform).run, hazard.example
    text = lower(function(example), inputs := arguments(example))
    assert is_right(example, run(text, inputs)[0]) == is_mended(hazard.rewrite)
    if hazard.family == "wrong_alone":
        with pytest.warns(UserWarning, match="stays at risk"):
            guarded(text, hazard.platform)
    else:
        assert is_right(example, run(guarded(text, hazard.platform), inputs)[0])


@pytest.mark.parametrize("platform", ["any", "iree"])
def test_iree_keeps_the_nan_of_a_mask_and_the_overflow_of_a_sum(platform):
    def model(x, keep, top, crumb):
        return x * keep, x * keep.astype("uint8").astype("int32"), (top + crumb) - top

    inputs = [np.float32([np.nan, np.inf]), np.zeros(2, bool)]
    inputs += [np.full(2, each, jnp.bfloat16) for each in (3.3895e38, 1e36)]
    run, text = backend("iree").run, lower(model, inputs)
    assert all(np.isfinite(each).all() for each in run(text, inputs))
    results = np.float32(run(guarded(text, platform), inputs))
    np.testing.assert_array_equal(results[:, 0], [np.nan, np.nan, np.inf])


def test_iree_keeps_the_initial_value_of_a_reduction_over_no_axes():
    run, inputs = backend("iree").run, [np.array(each, "f") for each in (1, np.inf)]
    text = lower(lambda x, start: jax.lax.reduce(x, start, jax.lax.add, []), inputs)
    assert [run(each, inputs)[0] for each in (text, guarded(text, "iree"))] == [1, np.inf]


def test_litert_takes_and_gets_right_the_known_cases_that_it_took_before():
    run, taken, wrong = backend("litert").run, 0, []
    for case in CASES:
        text, inputs = lower(case.fn, case.inputs, case.x64), list(map(np.asarray, case.inputs))
        try:
            run(text, inputs)
        except sanopt.SanoptError:
            continue
        taken += 1
        if not np.array_equal(
            classes(run(guarded(text, "litert"), inputs)[0]), classes(case.expected)
        ):
            wrong.append(case.id)
    assert taken > 80
    assert wrong == ["mb_conv_as_multiply"]


def test_the_convolution_of_that_case_is_wrong_alone():
    inputs = [np.float32([[[np.nan, np.inf, -np.inf, 2]]]), np.float32([[[0, 0, 0, 1]]])]
    text = lower(lambda x, kernel: jax.lax.conv(x, kernel, [1], "VALID"), inputs)
    assert not np.isnan(backend("litert").run(text, inputs)[0])


def normalised_exp(x, shift, axis):
    terms = jnp.exp(x - shift)
    return terms / terms.sum(axis, keepdims=True)


LIKE_SOFTMAX = {
    "first axis": lambda x: jax.nn.softmax(x, 0),
    "crossed axes": lambda x: normalised_exp(x, x.max(1, keepdims=True), 0),
    "constant shift": lambda x: normalised_exp(x, 3.0, 1),
    "floored max": lambda x: normalised_exp(x, jnp.maximum(x.max(1, keepdims=True), 200), 1),
    "beside its log": lambda x: jax.nn.softmax(x) + jax.nn.log_softmax(x),
}
WITH_INFINITY = {
    "table": lambda x: x + np.float32([-np.inf, 1, np.inf, 0] * 2),
    "returned": lambda x: jnp.full_like(x, np.inf),
    "stored": lambda x: x.at[3].set(np.inf),
    "one of two callers": lambda x: jnp.where(x > 0, x, -np.inf) + jnp.where(x > 1, x, 0.0),
    "also a start": lambda x: jnp.max(x, 1, where=x > 1, initial=-np.inf),
    "log of a mask": lambda x: x + jnp.log(np.float32([0, 1] * 4)),
    "min of zeros": lambda x: jax.lax.rsqrt(jnp.minimum(x * 0, x[::-1] * 0)),
    "clamped zero": lambda x: 1 / jax.lax.clamp(-1.0, x * 0, 0.0),
    "over an iota": lambda x: x / jnp.arange(8.0),
}


@pytest.mark.parametrize("name", LIKE_SOFTMAX | WITH_INFINITY)
def test_litert_is_wrong_unguarded_and_right_guarded(name):
    fn, run, x = (LIKE_SOFTMAX | WITH_INFINITY)[name], backend("litert").run, X.copy()
    x[0, 1], x[1, 2] = np.nan, 100
    text, expected = lower(fn, [x]), classes(np.asarray(sanopt.jit(fn)(x)))
    assert np.array_equal(classes(run(text, [x])[0]), expected) == is_mended(name)
    np.testing.assert_array_equal(classes(run(guarded(text, "litert"), [x])[0]), expected)


def test_litert_keeps_an_infinity_that_is_written_in_f64():
    text = lower(lambda x: jnp.where(x > 9, x, -np.inf), [X], x64=True)
    assert np.isneginf(backend("litert").run(guarded(text, "litert"), [X])[0]).all()


def test_a_dots_narrow_algorithm_is_reported_for_litert():
    text = lower(lambda x: jnp.dot(x, x.T, precision="BF16_BF16_F32"), [X])
    with pytest.warns(UserWarning, match="stays at risk of dot.* by a narrow algorithm"):
        guarded(text, "litert")


def test_the_largest_float_is_finite_on_litert_after_lower_isnan():
    x = np.float32([np.finfo("f").max, -np.finfo("f").max, np.inf, np.nan])
    text = sanopt.run_passes(lower(jnp.isfinite, [x]), "lower-isnan")
    assert backend("litert").run(text, [x])[0].tolist() == [True, True, False, False]


@pytest.mark.parametrize("layer", [jax.nn.softmax, jax.nn.gelu], ids=["softmax", "gelu"])
@pytest.mark.parametrize(("platform", "ops"), [("litert", litert_ops), ("coreml", coreml_ops)])
def test_a_fused_op_stays_fused(platform, ops, layer):
    need(platform)
    found = [name.lower() for name in ops(guarded(lower(layer, [X]), platform))]
    assert found == [layer.__name__]


@pytest.mark.parametrize(
    "name", ["mb_vector", "mean_over_itself", "const_iota_neg_zero", "reduce_max_columns"]
)
def test_coreml_converts_guarded_cases(name):
    need("coreml")
    (case,) = (each for each in CASES if each.id == name)
    assert coreml_ops(guarded(lower(case.fn, case.inputs), "coreml"))


def test_the_default_target_leaves_litert_its_softmax():
    assert litert_ops(guarded(lower(jax.nn.softmax, [X]), "any")) == ["SOFTMAX"]


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: jnp.log(1 - jax.nn.softmax(x)),
        lambda x: jax.nn.softmax(x.astype("float16")),
        *(LIKE_SOFTMAX[name] for name in ("crossed axes", "constant shift", "floored max")),
    ],
)
def test_only_a_wide_softmax_whose_last_bit_is_unread_may_take_a_reciprocal(fn):
    assert sanopt.audit(jax.nn.softmax, X, only="reciprocal").ok
    assert not sanopt.audit(fn, X, only="reciprocal").ok


def test_a_site_that_takes_no_guard_is_named_once_and_left_alone():
    text = lower(lambda x: x / 3, [X])
    with pytest.warns(UserWarning, match=r"divide stays at risk of a / c .*Core ML") as caught:
        assert guarded(text, "coreml") == sanopt.run_passes(text, [])
    assert len(caught) == 1
