"""Compile for an H100 with no GPU present, and run the optimised HLO on the reference."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import sanopt
from sanopt._pipeline import Pipeline
from sanopt._runtime import h100
from sanopt._runtime.xla import with_main
from sanopt._validate.conformance import hazards_for
from sanopt._validate.errors import Unimplemented
from sanopt._validate.examples import is_right, module_and_inputs
from sanopt._validate.subject import Compiler, Subject
from sanopt.passes.targets import Target
from sanopt.passes.xla import Stage

pytestmark = pytest.mark.skipif(not h100.is_installed(), reason="needs sanopt[gpu-compiler]")
GUARDS = Pipeline.of("nan-preserving")
HAZARDS = hazards_for(Compiler())


def validate(fn, *args, **settings):
    report = sanopt.validate(fn, *args, backend="gpu-hlo", **settings)
    assert "no GPU ran" in str(report)
    return report.verdict, report.stock_verdict


@pytest.mark.parametrize("hazard", HAZARDS, ids=lambda hazard: hazard.rewrite)
def test_the_guards_hold_in_a_file_and_inside_jax(hazard):
    compiler = Compiler.named("gpu-hlo")
    module, inputs = module_and_inputs(hazard.example, compiler.platform)
    in_a_file, in_jax = (
        Subject(module, compiler),
        Subject(module, replace(compiler, is_plugin=True)),
    )

    def holds(variant):
        try:
            return is_right(hazard.example, *in_a_file.on_backend(variant, inputs))
        except Unimplemented as error:
            pytest.skip(str(error))

    assert holds(in_a_file.guarded(GUARDS))
    assert holds(in_jax.guarded(GUARDS))
    target = Target("gpu", jax.__version__)
    is_seen = target.is_since(hazard.first_seen_in or "0") and hazard.affects(target)
    if hazard.platform == "gpu" and hazard.stage is not Stage.CODEGEN and is_seen:
        assert not holds(in_a_file.stock)


def test_the_command_needs_no_settings():
    example = Path(__file__).parents[3] / "examples/masked_product.mlir"
    command = [sys.executable, "-m", "sanopt.tools.validate", "--backend=gpu-hlo", example]
    command += ["--trials=1"]
    environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert "holds with the guards; differs on stock gpu-hlo" in done.stdout


def test_a_mask_is_folded_in_bf16_too():
    x = np.array([np.nan, 1], jnp.bfloat16)
    assert validate(jnp.multiply, x, np.array([False, True])) == ("holds", "differs")
    assert validate(jnp.multiply, x, np.array([False, True]), passes=[])[0] == "differs"


ROUNDINGS = {
    "through f16": lambda x: x.astype(jnp.float16).astype(jnp.float32),
    "from e8m0": lambda x: x.astype(jnp.float8_e8m0fnu).astype(jnp.float16).astype(jnp.float32),
}


@pytest.mark.parametrize("name", ROUNDINGS)
def test_a_rounding_is_kept(name):
    stock = "holds" if name == "from e8m0" and jax.__version_info__ >= (0, 12) else "differs"
    assert validate(ROUNDINGS[name], np.float32([2.0**100, 1])) == ("holds", stock)


def test_an_fp8_logistic_does_not_round_its_exp():
    module = """
    func.func @main(%x: tensor<2xf8E4M3FN>) -> tensor<2xf8E4M3FN> {
      %r = stablehlo.logistic %x : tensor<2xf8E4M3FN>
      return %r : tensor<2xf8E4M3FN>
    }"""
    subject = Subject(with_main(module), replace(Compiler.named("gpu-hlo"), is_plugin=True))
    (result,) = subject.on_backend(
        subject.guarded(GUARDS), [np.array([-40, 40], jnp.float8_e4m3fn)]
    )
    assert result.tolist() == [0, 1]


def test_a_table_that_is_subtracted_does_not_become_an_iota():
    def fn(x):
        return 1 / (x - lax.broadcast_in_dim(jnp.array(np.float16([0, -1])), x.shape, [0]))

    assert validate(fn, np.full((2, 16), -0.0, np.float16)) == ("holds", "differs")


def psum(x):
    return lax.psum(x, "d")


REGROUPED = {
    "two sums": lambda a, b: psum(a) + psum(b),
    "two scattered sums": lambda a, b: sum(lax.psum_scatter(x, "d", tiled=True) for x in (a, b)),
    "a sum in a loop": lambda a, b: lax.scan(
        lambda total, row: (total + psum(row), ()), jnp.zeros(2), jnp.tile(a, (5, 1))
    )[0],
}


@pytest.mark.parametrize("name", REGROUPED)
def test_collectives_are_not_regrouped(name):
    mesh, rows = jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), jax.P("d")
    fn = jax.shard_map(REGROUPED[name], mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    cancelling = np.float32([3e38, 3e38, -3e38, -3e38])
    assert validate(fn, cancelling, cancelling) == ("holds", "differs")


def test_a_sum_of_fp8_across_devices_still_compiles():
    mesh, rows = jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), jax.P("d")

    @jax.shard_map(mesh=mesh, in_specs=rows, out_specs=rows)
    def fn(x):
        return lax.psum_scatter(x.sum(1).astype(jnp.float8_e4m3fn), "d", tiled=True)

    assert validate(fn, np.ones((8, 4), "f")) == ("holds", "holds")


def test_a_matmul_with_one_row_on_each_device_is_not_merged_with_a_sum():
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), jax.P("d"))
    a, w = jax.device_put(np.ones((2, 2), "f"), rows), np.float32([[3e38, -3e38]] * 2)
    assert validate(lambda a, w: (a @ w).sum(1), a, w) == ("holds", "differs")


EPILOGUES = {
    "a residual after the bias": (lambda a, w, b, r: a @ w + b + r, 3e38 / 64),
    "a factor below one": (lambda a, w, b, r: a @ w / 4, 3e38 / 32),
    "a factor of zero": (lambda a, w, b, r: a @ w * 0, np.nan),
}


@pytest.mark.parametrize("name", EPILOGUES)
def test_an_f32_epilogue_is_not_regrouped(name):
    fn, first = EPILOGUES[name]
    a, w, b, r = (np.full((64, 64), each, np.float32) for each in (first, 1, 3e38, -3e38))
    assert validate(fn, a, w, b[0], r) == ("holds", "differs")


@pytest.mark.parametrize("lead", [0, 1])
def test_two_counters_of_a_loop_do_not_cancel(lead):
    def step(state):
        i, j, x = state
        return i + 1, j + 1, 1 / (x + (i + lead - j).astype(x.dtype))

    def count(x, n):
        return lax.while_loop(lambda state: state[0] < n, step, (0, lead, x))[2]

    assert validate(count, np.full(4, -0.0, "f"), 1)[0] == "holds"


def test_trips_that_double_buffering_joins_are_not_regrouped():
    def shrink(x, y):
        return lax.fori_loop(0, 100, lambda _, state: state / y, x)

    fn = jax.jit(shrink, compiler_options={"xla_gpu_enable_while_loop_double_buffering": True})
    assert validate(fn, np.full(2, np.inf, "f"), np.full(2, 1e20, "f"))[0] == "holds"


def test_a_top_k_of_a_long_row_keeps_a_nan():
    x = np.where(np.arange(2048) == 5, np.nan, 1).astype("f")
    stock = "holds" if jax.__version_info__ >= (0, 12) else "differs"
    assert validate(lambda x: lax.top_k(x, 3)[0], x) == ("holds", stock)


def test_a_one_hot_sum_keeps_its_zero_terms():
    def picked(i, x, start):
        terms = jnp.where(i[:, None] == lax.broadcasted_iota(i.dtype, x.shape, 1), x, 0)
        return 1 / lax.reduce(terms, start, lax.add, [1])

    zeros = np.full((4, 128), -0.0, "f")
    assert validate(picked, np.zeros(4, "i"), zeros, zeros[0, 0])[0] == "holds"


def test_a_max_pooling_over_a_sharded_axis_is_not_left_to_a_collective():
    rows = jax.NamedSharding(jax.sharding.Mesh(h100.devices(2), "d"), jax.P("d"))
    x = jax.ShapeDtypeStruct((4, 16), "f", sharding=rows)

    def reduces_across_devices(jit):
        pool = jit(lambda x: lax.reduce_window(x, -np.inf, lax.max, (4, 1), (1, 1), "VALID"))
        return "all-reduce" in pool.lower(x).compile().as_text()

    assert reduces_across_devices(jax.jit)
    assert not reduces_across_devices(sanopt.jit)


@pytest.mark.parametrize("is_descending", [False, True])
def test_a_large_sort_is_computed_as_its_library_documents(is_descending):
    def first_places(x):
        return 1 / x[jnp.argsort(x, descending=is_descending)]

    x = np.random.default_rng(0).choice(np.float32([np.nan, np.inf, 1, 0, -0.0, -1]), 2**17)
    assert validate(first_places, x) == ("holds", "holds")


def test_a_device_that_is_sent_nothing_is_scaled_afterwards():
    mesh, rows = jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), jax.P("d")

    @jax.shard_map(mesh=mesh, in_specs=(rows, jax.P()), out_specs=rows)
    def quantised(x, scale):
        shifted = lax.ppermute(x, "d", [(0, 1)])
        return lax.clamp(-448.0, shifted * scale, 448.0).astype(jnp.bfloat16)

    assert validate(quantised, np.ones(4, "f"), np.float32("inf")) == ("holds", "differs")


SHARDED = {
    "the padding is not scaled": lambda x, s: jnp.pad(x.astype(jnp.float32) * s, [(1, 3), (0, 0)]),
    "a row keeps its zeros": lambda x, s: 1 / jnp.sort(x[0].astype(jnp.float32)),
}


@pytest.mark.parametrize("name", SHARDED)
def test_the_partitioners_own_collectives(name):
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), jax.P("d"))
    x = jax.device_put(jnp.full((8, 8), -0.0, jnp.bfloat16), rows)
    assert validate(SHARDED[name], x, np.float32("inf")) == ("holds", "differs")


def test_an_exchange_between_two_devices():
    mesh, rows = jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), jax.P("d")

    @jax.shard_map(mesh=mesh, in_specs=rows, out_specs=rows)
    def exchange(x):
        return 1 / lax.all_to_all(x, "d", 1, 0, tiled=True) + psum(x.T).sum() * (x @ x.T).sum()

    assert validate(exchange, np.eye(8, 4, dtype="f")) == ("holds", "holds")


def dense_gradient(w, b, x):
    return jax.grad(lambda w: jax.nn.gelu(jax.nn.relu(x @ w + b) @ w + b).sum())(w)


def fp8_matmul(w, b, x):
    return (x.astype(jnp.float8_e4m3fn).astype(x.dtype) * b[0]) @ (
        w.astype(jnp.float8_e4m3fn).astype(w.dtype) * b[1]
    )


KERNELS = {
    "epilogues": dense_gradient,
    "fp8": fp8_matmul,
    "layouts": lambda w, b, x: jnp.einsum("ij,kj->ki", x, w).T.reshape(2, -1, 4) + b[:4],
    "sorts": lambda w, b, x: (jnp.sort(x), lax.top_k(x, 2)[0], jnp.cumsum(x, 1)),
    "loops": lambda w, b, x: lax.scan(lambda c, row: (lax.erf(c * row), c), b, x)[1],
}


@pytest.mark.parametrize("name", KERNELS)
def test_the_optimised_hlo_computes_the_right_values(name):
    from sanopt._validate.backends import gpu_hlo

    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape, np.float32) for shape in [(32, 32), (32,), (16, 32)]]
    jitted = jax.jit(KERNELS[name], keep_unused=True)
    text = jitted.trace(*inputs).lower(lowering_platforms=("cuda",)).as_text()
    expected = jax.tree.leaves(jitted(*inputs))
    for actual, wanted in zip(gpu_hlo.run(text, inputs), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-3, atol=1e-3, strict=True)


def test_an_f32_matmul_too_long_for_one_tile_keeps_its_bias_epilogue():
    a, guarded = np.ones((64, 4096), np.float32), sanopt.jit(lambda a, b, bias: a @ b + bias)
    compiled = h100.compile_function(guarded, a, a.T, a[:, 0], xla_gpu_enable_triton_gemm=False)
    assert '"epilogue":"BIAS"' in compiled.as_text()


@pytest.mark.parametrize("x", [np.where(np.arange(16) == 9, np.nan, 1), [-0.0] * 15 + [0.0]])
def test_a_top_k_along_a_sharded_axis_keeps_the_total_order(x):
    along = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), jax.P(None, "d"))
    stock = "holds" if jax.__version_info__ >= (0, 12) else "differs"
    rows = jax.device_put(np.float32([x]), along)
    assert validate(lambda x: 1 / lax.top_k(x, 1)[0], rows) == ("holds", stock)
