"""`sanopt.validate`: its verdicts, the causes that it names, and what it must not blame."""

import inspect
import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir import ir

import sanopt
from sanopt._runtime.arrays import ValueClass, classes
from sanopt._runtime.signature import Argument
from sanopt._validate.special_values import special_inputs
from sanopt._validate.subject import Subject
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.functions import nested_ops
from sanopt.passes.nan_preserving_simplify import NanPreserving

nan, inf = np.nan, np.inf
X, KEEP = np.float32([1, nan, 2, inf]), np.array([True, False, True, True])
FLOATS, FLAGS = jax.ShapeDtypeStruct((8,), np.float32), jax.ShapeDtypeStruct((8,), bool)


def masked(x, keep):
    return x * keep


def line_of(fn, text):
    lines, first = inspect.getsourcelines(fn)
    return first + next(n for n, line in enumerate(lines) if text in line)


def verdicts(report):
    return report.verdict, report.stock_verdict


def test_the_everyday_finding(platform):
    report = sanopt.validate(masked, X, KEEP, platform=platform)
    assert verdicts(report) == ("holds", "differs")
    assert report
    (found,) = report.differences
    assert (found.output, found.index, found.trial, found.family) == (0, (1,), None, "mul_bool")
    assert (found.file, found.line) == (__file__, line_of(masked, "x * keep"))
    np.testing.assert_equal((found.reference, found.stock, found.guarded), (nan, 0, nan))
    assert "output 0 (result) at [1]: reference nan, stock 0.0, guarded nan" in str(report)


def test_clean_inputs_hold_both_ways(platform):
    report = sanopt.validate(masked, np.float32([1, 2, 3, 4]), KEEP, platform=platform)
    assert (verdicts(report), report.differences) == (("holds", "holds"), ())


def test_each_cause_is_named_once_and_harmless_sites_never():
    def model(x, clean, keep):
        harmless = clean * (clean > 1)
        lost = x * keep
        also_harmless = harmless * clean + 1
        passed = jnp.abs(x) >= 0
        return also_harmless, {"a": lost, "b": lost + 1}, passed

    report = sanopt.validate(model, X, np.float32([1, 2, 3, 4]), KEEP)
    assert [(d.output_name, d.family, d.line) for d in report.differences] == [
        ("result[1]['a']", "mul_bool", line_of(model, "lost =")),
        ("result[2]", "nonneg_compare", line_of(model, "passed =")),
    ]


def test_a_cause_that_reaches_many_outputs_does_not_hide_another(monkeypatch):
    runs, run = [], Subject.on_backend
    monkeypatch.setattr(Subject, "on_backend", lambda *args: runs.append(args) or run(*args))
    report = sanopt.validate(lambda x, p: ([x * p + n for n in range(30)], abs(x) >= 0), X, KEEP)
    assert [each.family for each in report.differences] == ["mul_bool", "nonneg_compare"]
    assert len(runs) < 10  # The 30 sites of one line are a single suspect.


def test_lines_whose_sites_alternate_are_still_blamed():
    def model(x, clean, keep):
        mask = keep.astype(float)
        return masked(clean, ~keep), x * mask, masked(clean, mask)

    (found,) = sanopt.validate(model, X, np.ones(4), KEEP).differences
    assert found.line == line_of(model, "x * mask")


def test_of_two_users_of_one_mask_only_the_guilty_is_named():
    def model(x, clean, keep):
        mask = keep.astype(float)
        harmless = clean * mask
        return harmless + x * mask

    (found,) = sanopt.validate(model, X, np.ones(4), KEEP).differences
    assert found.line == line_of(model, "x * mask")


def test_the_family_is_the_rewrite_that_fired():
    large = np.full(4, 3e38, np.float32)
    factored = sanopt.validate(lambda a, b: a * 0.5 + b * 0.5, large, large)
    fused = sanopt.validate(lambda a, b: a * 1.5 - b, large, large)
    assert [each.differences[0].family for each in (factored, fused)] == ["factor_pow2", "fma"]


SEEDED = {
    "mul_bool": (masked, FLOATS, FLAGS),
    "nonneg_compare": (lambda x: x * x >= 0, FLOATS),
    "fma": (lambda a, b: jnp.sqrt(a * a - b * b), FLOATS, FLOATS),
    "zero_to_inf": (lambda x: 1 / (x + 0), FLOATS),
}


@pytest.mark.parametrize("family", SEEDED)
def test_seeded_values_expose_a_family(family):
    report = sanopt.validate(*SEEDED[family])
    assert (*verdicts(report), report.trials) == ("holds", "differs", 16)
    assert family in {each.family for each in report.differences}


def test_seeded_values_get_past_a_models_weights():
    def loss(weights, targets, keep):
        return sum(w @ w for w in weights) + (targets * keep)

    report = sanopt.validate(loss, [FLOATS] * 12, FLOATS, FLAGS)
    assert "mul_bool" in {each.family for each in report.differences}


def test_seeded_values_cover_each_class_but_no_subnormal():
    arguments = [Argument(n, None, (64,), np.dtype(np.float16)) for n in range(2)]
    trials = [special_inputs(arguments, trial, seed=1) for trial in range(8)]
    values = np.array(trials)
    assert set(classes(values).flat) == set(ValueClass)
    assert not ((values != 0) & (np.abs(values) < np.finfo(np.float16).smallest_normal)).any()
    assert set(np.signbit(values[values == 0])) == {False, True}
    assert any(np.array_equal(a, b) and np.isfinite(a).all() for a, b in trials)
    np.testing.assert_equal(special_inputs(arguments, 5, seed=1), trials[5])
    assert not np.array_equal(special_inputs(arguments, 1, seed=2), trials[1])


def replacing(name, build):
    """A deliberately wrong pass."""

    def wrong(module):
        for op in [op for op in nested_ops(module.operation) if op.name == f"stablehlo.{name}"]:
            op.result.replace_all_uses_with(build(Builder.before(op), *op.operands))

    return wrong


WRONG = {
    "x - x -> 0": (lambda x: x - x, replacing("subtract", lambda b, x, _: b.like(x, "0.0"))),
    "max -> select": (
        lambda x: jnp.maximum(x, 0),
        replacing("maximum", lambda b, x, y: b.select(b.compare("GT", x, y), x, y)),
    ),
    "-x -> x": (lambda x: -x, replacing("negate", lambda b, x: x)),
    "is_finite -> x == x": (
        jnp.isfinite,
        replacing("is_finite", lambda b, x: b.compare("EQ", x, x)),
    ),
    "abs -> x, into a sum": (lambda x: jnp.abs(x).sum(), replacing("abs", lambda b, x: x)),
}


@pytest.mark.parametrize(("fn", "wrong"), WRONG.values(), ids=WRONG)
def test_a_wrong_pass_is_caught_and_named(fn, wrong):
    report = sanopt.validate(fn, FLOATS, passes=["cse", wrong, "nan-preserving"])
    assert verdicts(report) == ("differs", "holds")
    assert not report
    assert all("wrong" in each.wrong_pass for each in report.differences)


def test_too_few_guards_break_the_promise():
    report = sanopt.validate(masked, X, KEEP, passes="nan-preserving{skip=mul_bool}")
    assert verdicts(report) == ("differs", "differs")
    assert [(each.family, each.guarded) for each in report.differences] == [("mul_bool", 0)]


def test_a_pass_may_change_finite_values():
    doubled = replacing("tanh", lambda b, x: b.elementwise("tanh", b.elementwise("add", x, x)))
    assert sanopt.validate(jnp.tanh, X, passes=doubled).verdict == "holds"


EXCLUDED = {
    "order of a sum": (jnp.sum, np.float32([3e38] * 32 + [-3e38] * 32)),
    "width of a sum": (lambda x: 1 / (x @ x - 256), np.ones(512, jnp.bfloat16)),
    "flushed subnormal": (lambda x: jnp.log(x * x), np.float32([1e-20])),
    "last bits": (lambda x: jnp.log(1 - jnp.tanh(x)), np.linspace(7, 10, 64, dtype="f")),
    "complex infinity": (
        lambda z: z * z,
        np.complex64([complex(inf, inf), complex(nan, inf), inf, 3e38 + 3e38j]),
    ),
}


@pytest.mark.parametrize(("fn", "x"), EXCLUDED.values(), ids=EXCLUDED)
def test_what_the_promise_leaves_out_is_counted_and_not_blamed(fn, x):
    report = sanopt.validate(fn, x)
    assert verdicts(report) == ("holds", "holds")
    assert report.open_elements > 0


def test_the_padding_in_the_derivative_of_a_max_pool_is_no_false_alarm():
    def tangent(x, t):
        return jax.jvp(lambda x: lax.reduce_window(x, -inf, lax.max, [2], [1], "SAME"), [x], [t])

    assert sanopt.validate(tangent, np.float32([1, nan]), np.float32([1, inf])).verdict == "holds"


def test_a_complex_nan_to_the_power_zero_is_no_false_alarm():
    z = np.full(2, complex(nan, 1), np.complex64)
    assert sanopt.validate(lambda z, w: (z**w).real, z, np.zeros_like(z)).verdict == "holds"


def test_an_argmax_of_sums_that_overflow_is_no_false_alarm():
    x, w, v = (jax.ShapeDtypeStruct(shape, np.float32) for shape in [(8, 16), (16, 10), (10, 4)])
    assert sanopt.validate(lambda x, w: (x @ w).argmax(-1), x, w, trials=3)
    assert sanopt.validate(lambda x, w, v: (jnp.tanh(x @ w) @ v).argmax(-1), x, w, v, seed=2)


def test_an_exclusion_does_not_hide_a_fault_beside_it():
    x, keep = np.float32([1e-20, nan]), np.array([True, False])
    report = sanopt.validate(lambda x, keep: jnp.log(x * x) * keep, x, keep, passes=[])
    assert (report.verdict, report.open_elements) == ("differs", 1)
    assert [each.index for each in report.differences] == [(1,)]


def test_an_op_that_nothing_can_run_is_never_a_pass():
    report = sanopt.validate(lambda x: jax.ffi.ffi_call("nowhere", FLOATS)(x), FLOATS)
    assert verdicts(report) == ("could not check", "could not check")
    assert not report
    assert "cannot run nowhere" in report.reason
    assert __file__ in report.reason


def main_with(ops, type="tensor<2xf32>"):
    return f"func.func @main(%x: {type}) -> {type} {{ {ops} \n return %y : {type} }}"


UNRUNNABLE = {
    "cannot run foo.bar": main_with('%y = "foo.bar"(%x) : (tensor<2xf32>) -> tensor<2xf32>'),
    "nest too deeply": main_with("%y = call @main(%x) : (tensor<2xf32>) -> tensor<2xf32>"),
    "has no body": main_with("%y = call @f(%x) : (tensor<2xf32>) -> tensor<2xf32>")
    + "func.func private @f(tensor<2xf32>) -> tensor<2xf32>",
    "can hold a f32": main_with("%y = arith.negf %x : f32", "f32"),
    "nothing to compare": "func.func @main() { return }",
}


@pytest.mark.parametrize("reason", UNRUNNABLE)
def test_the_reason_names_the_obstacle(reason):
    report = sanopt.validate(UNRUNNABLE[reason])
    assert report.verdict == "could not check"
    assert reason in report.reason


def test_a_python_callback_is_never_a_pass():
    report = sanopt.validate(lambda x: jax.pure_callback(np.sin, FLOATS, x), FLOATS)
    assert report.verdict == "could not check"
    assert "Python callback" in report.reason


def test_an_endless_loop_ends_only_its_own_check():
    def count_forever(x):
        return lax.while_loop(lambda s: ~(s[1] < 0), lambda s: (s[0] + 1, s[1]), (0, x))

    assert "time limit of 0.5 s" in sanopt.validate(count_forever, nan, timeout=0.5).reason
    assert sanopt.validate(count_forever, -1.0).verdict == "holds"


def test_trials_on_which_a_loop_stands_still_are_left_out():
    def halve(x):
        return lax.while_loop(lambda x: x > 1, lambda x: x / 1e10, x.max())

    assert "never ends" in sanopt.validate(halve, np.float32([inf])).reason
    report = sanopt.validate(halve, FLOATS)
    assert report.verdict == "holds"
    assert 0 < report.endless_trials == 16 - report.trials


@pytest.mark.parametrize("ordered", [False, True])
def test_prints_are_not_repeated(ordered, capfd):
    def noisy(x, keep):
        jax.debug.print("step {}", x, ordered=ordered)
        return {"y": x * keep}

    report = sanopt.validate(noisy, X, KEEP)
    assert verdicts(report) == ("holds", "differs")
    assert report.differences[0].output_name == "result['y']"
    assert "step" not in capfd.readouterr().out


def test_arguments_as_jax_takes_them():
    @partial(sanopt.jit, static_argnums=(0, 3), donate_argnums=2)
    def step(power, scale, batch, mode, key, unused):
        return batch["x"] ** power * scale * batch["keep"] + jax.random.uniform(key)

    batch = {"x": jnp.asarray(X), "keep": KEEP}
    report = sanopt.validate(step, 2, 3, batch, "train", jax.random.key(0), np.ones(2))
    assert verdicts(report) == ("holds", "differs")
    assert report.differences[0].inputs[0] == 3
    np.testing.assert_array_equal(batch["x"], X)


def test_keyword_arguments():
    @partial(jax.jit, static_argnames="mode")
    def step(x, *, mode, scale, keep):
        return x * keep + scale

    (found,) = sanopt.validate(step, X, scale=2.0, mode="train", keep=KEEP).differences
    np.testing.assert_equal(found.inputs, [X, KEEP, 2])


def test_refs_are_read_and_never_written():
    given, closed_over = jax.new_ref(jnp.asarray(X)), jax.new_ref(jnp.ones(4))

    def step(ref, keep):
        closed_over[...] += ref[...] * keep

    assert verdicts(sanopt.validate(step, given, KEEP)) == ("holds", "differs")
    np.testing.assert_array_equal(closed_over[...], 1)


def test_a_function_is_judged_with_its_own_passes():
    careless = sanopt.jit(masked, passes="nan-preserving{skip=mul_bool}")
    assert sanopt.validate(careless, X, KEEP).verdict == "differs"
    assert sanopt.validate(careless, X, KEEP, passes="nan-preserving").verdict == "holds"


def test_a_function_gets_the_plugins_guards_and_a_module_the_drivers():
    seen = []

    class Spy(NanPreserving):
        def run(self, module, log):
            seen.append(self.platform)

    sanopt.validate(masked, X, X, passes=Spy())
    sanopt.validate(jax.jit(masked).lower(X, X).as_text(), X, X, passes=Spy())
    assert seen == ["cpu", "auto"]


def test_lapack_calls():
    report = sanopt.validate(jnp.linalg.solve, np.eye(4, dtype="f"), X)
    assert report.verdict == "holds"
    assert "lapack_sgetrf_ffi" in report.ops_on_xla


def test_large_arrays_that_a_function_closes_over():
    weights = jnp.tile(X, 1000)
    inner = jax.jit(lambda keep: weights * keep)
    inner(np.tile(KEEP, 1000))  # JAX's caches now hold it with `weights` as an argument.
    for fn in (inner, lambda keep: inner(keep) + weights[0]):
        (found,) = sanopt.validate(fn, np.tile(KEEP, 1000)).differences
        assert (found.family, found.elements) == ("mul_bool", 1000)


def test_stock_is_stock_while_the_plugin_is_on():
    with sanopt.use_passes():
        assert verdicts(sanopt.validate(masked, X, KEEP)) == ("holds", "differs")


def test_sharded_programs():
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:4], "d")

    @jax.shard_map(mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P())
    def total(x, keep):
        return lax.psum(masked(x, keep), "d")

    for fn in (total, jax.jit(masked, in_shardings=jax.NamedSharding(mesh, jax.P("d")))):
        report = sanopt.validate(fn, X, KEEP)
        assert verdicts(report) == ("holds", "differs")
        assert report.differences[0].line == line_of(masked, "x * keep")


def on_four_devices(values):
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:4], "d")
    return mesh, jax.device_put(np.float32(values), jax.NamedSharding(mesh, jax.P("d")))


def test_a_maximum_across_devices_is_not_its_own_reference():
    mesh, x = on_four_devices([2, nan, 5, 7])
    pmax = jax.shard_map(
        lambda v: lax.pmax(v, "d"), mesh=mesh, out_specs=jax.P(), in_specs=jax.P("d")
    )
    assert verdicts(sanopt.validate(pmax, x)) == ("holds", "differs")
    assert sanopt.validate(pmax, x, passes=[]).verdict == "differs"


def test_a_shard_map_over_some_of_the_axes():
    mesh = jax.sharding.Mesh(np.reshape(jax.devices("cpu")[:4], (2, 2)), ("a", "b"))

    @jax.shard_map(mesh=mesh, in_specs=jax.P("a"), out_specs=jax.P(), axis_names={"a"})
    def pmax(v):
        return lax.pmax(v, "a")

    (found,) = sanopt.validate(pmax, np.float32([1, nan])).differences
    np.testing.assert_equal((found.reference, found.stock), (nan, 1))


def test_a_shard_map_inside_another():
    mesh = jax.sharding.Mesh(np.reshape(jax.devices("cpu")[:4], (2, 2)), ("a", "b"))

    @jax.shard_map(mesh=mesh, in_specs=jax.P("a"), out_specs=jax.P("a"), axis_names={"a"})
    @jax.shard_map(in_specs=jax.P("b"), out_specs=jax.P(), axis_names={"b"})
    def pmax(v):
        return lax.pmax(v, "b")

    report = sanopt.validate(pmax, np.float32([inf, 0, 1, nan]))
    assert verdicts(report) == ("holds", "differs")
    assert [(each.index, each.elements) for each in report.differences] == [((1,), 1)]


def test_the_order_of_a_sum_across_devices_is_open():
    mesh, _ = on_four_devices([0] * 4)
    psum = jax.shard_map(
        lambda v: lax.psum(v, "d"), mesh=mesh, out_specs=jax.P(), in_specs=jax.P("d")
    )
    assert sanopt.validate(psum, jax.ShapeDtypeStruct((256,), np.float32))


def test_a_sum_that_cancels_in_another_order_is_open():
    halves = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), jax.P("d"))
    x = jax.device_put(np.float32([0, 1e8, -1e8, 1]), halves)
    report = sanopt.validate(lambda x: 1 / x.sum(), x)
    assert (report.verdict, report.open_elements) == ("holds", 1)


@pytest.mark.parametrize("terms", [[1e8, -1e8 + 8, 0], [2**23, -(2**23), 1]])
def test_a_sum_that_no_order_cancels_is_not_excused(terms):
    zeroes = replacing("negate", lambda b, x: b.elementwise("subtract", x, x))
    report = sanopt.validate(lambda x: 1 / (-x).sum(), np.float32(terms), passes=zeroes)
    assert (report.verdict, report.open_elements) == ("differs", 0)


def test_arguments_keep_their_shardings():
    _, x = on_four_devices([2, nan, 5, 7])
    (found,) = sanopt.validate(jnp.max, x).differences
    assert found.stock == jax.jit(jnp.max)(x) == 7


def test_compiler_options_apply():
    careless = jax.jit(jnp.maximum, compiler_options={"xla_cpu_enable_fast_min_max": True})
    arguments = np.float32([nan, 1]), np.float32([1, nan])
    assert not np.isnan(careless(*arguments)).all()
    assert sanopt.validate(careless, *arguments).stock_verdict == "differs"


@pytest.mark.parametrize("flag", ["xla_cpu_enable_fast_math", "xla_cpu_enable_fast_min_max"])
def test_what_the_plugin_refuses_never_holds(flag):
    fast = jax.jit(jnp.negative, compiler_options={flag: True})
    report = sanopt.validate(fast, X)
    assert report.verdict == "could not check"
    assert f"{flag} deletes its guards" in report.reason
    assert sanopt.validate(fast, X, passes="cse")


def test_a_sum_that_no_order_overflows_is_not_excused():
    x, keeps_sign = np.float32([3e38, 3e38]), replacing("negate", lambda b, x: x)
    report = sanopt.validate(lambda x: jnp.stack([x[0], -x[1]]).sum(), x, passes=keeps_sign)
    assert (report.verdict, report.open_elements) == ("differs", 0)


def test_xla_does_not_vouch_for_itself():
    solve = main_with(
        '%y = "stablehlo.cholesky"(%x) {lower = true} : (tensor<1x1xf32>) -> tensor<1x1xf32>',
        "tensor<1x1xf32>",
    )
    assert sanopt.validate(solve, [[4.0]])
    assert "only XLA itself can run it" in sanopt.validate(solve, [[nan]]).reason


def test_modules_of_every_kind_with_dynamic_shapes():
    shape = jax.export.symbolic_shape("n")
    specs = (jax.ShapeDtypeStruct(shape, dtype) for dtype in (np.float32, bool))
    exported = jax.export.export(jax.jit(masked))(*specs)
    for program in (exported, exported.mlir_module(), exported.serialize()):
        for inputs in ((), (X[:3], KEEP[:3])):
            report = sanopt.validate(program, *inputs, trials=2)
            assert verdicts(report) == ("holds", "differs")


def test_a_modules_arguments_may_be_lists_or_shapes(tmp_path):
    shape = jax.export.symbolic_shape("8*n")
    specs = (jax.ShapeDtypeStruct(shape, dtype) for dtype in (np.float32, bool))
    (path := tmp_path / "masked").write_bytes(
        jax.export.export(jax.jit(masked))(*specs).serialize()
    )
    for inputs in ((FLOATS, FLAGS), ([nan] * 8, [False] * 8)):
        assert verdicts(sanopt.validate(path, *inputs, trials=1)) == ("holds", "differs")
    with pytest.raises(sanopt.SanoptError, match="by position"):
        sanopt.validate(path, FLOATS, keep=FLAGS)


@pytest.mark.parametrize("platforms", [("cpu", "cuda"), ("cuda", "tpu", "cpu")])
def test_an_export_for_several_platforms_runs_the_code_for_this_one(platforms):
    def step(x, keep):
        return lax.platform_dependent(x, keep, cpu=masked, default=lambda x, keep: x)

    exported = jax.export.export(jax.jit(step), platforms=platforms)(X, KEEP)
    assert verdicts(sanopt.validate(exported.serialize(), X, KEEP)) == ("holds", "differs")
    assert len(sanopt.validate(exported, trials=1).differences[0].inputs) == 2


def test_a_python_integer_must_fit_its_argument():
    module = main_with("%y = stablehlo.not %x : tensor<ui32>", "tensor<ui32>")
    assert sanopt.validate(module, 3)
    for number in (-1, 2**40):
        with pytest.raises(sanopt.SanoptError, match=r"argument 0.*out of bounds"):
            sanopt.validate(module, number)


def test_advice_names_jax_only_for_a_module_that_jax_made():
    text = jax.jit(masked).lower(X, KEEP).as_text()
    for module, is_jax in [(text, True), (text.replace("@jit_masked", "@IrToHlo"), False)]:
        (found,) = sanopt.validate(module, X, KEEP).differences
        assert ("jnp.where" in found.advice) == is_jax


def test_the_callers_module_is_left_alone():
    module = jax.jit(masked).lower(X, KEEP).compiler_ir()
    before = str(module)
    assert isinstance(module, ir.Module)
    assert sanopt.validate(module, X, KEEP).stock_verdict == "differs"
    assert str(module) == before


def test_json_is_strict():
    data = json.loads(json.dumps(sanopt.validate(masked, X, KEEP).to_json(), allow_nan=False))
    expected = {"index": [1], "reference": "nan", "stock": "0.0", "guarded_differs": False}
    assert expected.items() <= data["differences"][0].items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": 0}, "trials must be at least 1"),
        ({"timeout": nan}, "timeout must be above 0"),
        ({"timeout": None}, "timeout must be above 0"),
        ({"platform": "quantum"}, "JAX finds no quantum device"),
        ({"passes": "nan-perserving"}, "did you mean 'nan-preserving'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sanopt.SanoptError, match=message):
        sanopt.validate(masked, X, KEEP, **options)
