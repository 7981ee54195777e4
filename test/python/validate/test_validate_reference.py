"""The op-by-op reference: its values, and the gaps of the interpreter that it has to fill."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import sanopt
from sanopt._validate.plugin import staged_call
from sanopt._validate.reference import Reference
from sanopt.passes.ir.functions import private_copy

nan, inf = np.nan, np.inf
X = np.float32([[3, -1, 2, 0.5], [-4, 7, 0.25, 1]])


def on_reference(fn, *args):
    module, inputs, *_ = staged_call(fn, args, {}, None, "cpu")
    reference = Reference(module, "cpu")
    return reference.run(inputs), reference.ops_on_xla


def assert_as_jit(fn, *args):
    results, ops_on_xla = on_reference(fn, *args)
    for actual, expected in zip(results, jax.tree.leaves(jax.jit(fn)(*args)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)
    return ops_on_xla


INTERPRETED = {
    "scan": lambda x: lax.scan(lambda c, row: (c * row, c.sum()), x[0], x),
    "while": lambda x: lax.while_loop(lambda y: y.max() < 100, lambda y: 2 * y + x, x),
    "cond": lambda x: [lax.cond(p, jnp.sin, jnp.cos, x) for p in (x[0, 0] > 0, x[0, 1] > 0)],
    "grad of remat": jax.grad(lambda x: jax.checkpoint(jax.nn.log_softmax)(x @ x.T)[0, 1]),
    "chlo": lambda x: (lax.erf(x), jnp.arcsinh(x), jnp.cosh(x)),
    "complex": lambda x: jnp.exp(lax.complex(x, x / 2)),
    "fft": lambda x: jnp.fft.irfft(jnp.fft.rfft(x) * 2),
    "large dot": lambda x: (lambda m: m @ m.T)(jnp.tile(x, (16, 8))),
    "moves": lambda x: jnp.concatenate([lax.broadcast_in_dim(x, (2, 3, 4), (0, 2)).T[::2]] * 2, 1),
    "dot of no terms": lambda x: x[:, :0] @ x[:0] + x,
    "argmax": lambda x: x.argmax(1),
    "scatter and gather": lambda x: x.at[0, jnp.array([1, 1])].add(x[1, jnp.array([0, 2])]),
    "barrier": lambda x: lax.optimization_barrier((x, x + 1)),
    "mixed precision": lambda x: jnp.dot(x.astype("bfloat16"), x.T, preferred_element_type="f"),
}


@pytest.mark.parametrize("fn", INTERPRETED.values(), ids=INTERPRETED)
def test_the_interpreter_runs_what_it_can(fn):
    assert assert_as_jit(fn, X) == set()


BORROWED = {
    "stablehlo.sort": lambda x: jnp.sort(x.at[0, 0].set(nan).at[1, 1].set(-inf)),
    "stablehlo.divide": lambda x: lax.div(jnp.int32(5), (x > 100).sum()),
    "stablehlo.convert": lambda x: (x * inf).astype(int),
    "lapack_spotrf_ffi": lambda x: jnp.linalg.cholesky(x @ x.T),
}


@pytest.mark.parametrize("name", BORROWED)
def test_only_the_op_that_it_cannot_runs_on_xla(name):
    with jax.default_device(jax.devices("cpu")[0]):
        assert assert_as_jit(BORROWED[name], X) == {name}


@pytest.mark.parametrize("size", [4, 20_000])
def test_no_rewrite_reaches_it_at_any_size(size):
    x, keep = np.ones(size, np.float32), np.ones(size, bool)
    x[1], keep[1] = nan, False
    results, _ = on_reference(lambda x, keep: ((x * keep)[1], x.max()), x, keep)
    np.testing.assert_array_equal(results, [nan, nan])


def test_an_unsigned_index_is_clamped_to_the_end():
    ((result,), _) = on_reference(
        lambda x, at: lax.dynamic_slice(x, [at], [1]), X[0], np.uint32(2**32 - 1)
    )
    assert result == X[0, -1]


def test_a_large_constant_keeps_its_negative_zero():
    counting = np.arange(20_000, dtype=np.float32)
    counting[0] = -0.0
    ((result,), _) = on_reference(lambda x: (x / counting)[0], np.float32(1))
    assert result == -inf


def test_shard_map_runs_on_each_device_with_its_collectives():
    mesh = jax.sharding.Mesh(np.reshape(jax.devices("cpu")[:4], (2, 2)), ("a", "b"))
    blocks = jax.P("a", "b")

    @jax.shard_map(mesh=mesh, in_specs=blocks, out_specs=(blocks, jax.P("a"), jax.P(("b", "a"))))
    def step(x):
        shifted = lax.ppermute(x, "a", [(0, 1), (1, 0)]) + lax.axis_index("b")
        return shifted, lax.psum(x, "b"), lax.all_gather(x, "a").sum(0)

    assert assert_as_jit(step, X) <= {"stablehlo.divide", "stablehlo.remainder"}  # axis_index


def test_a_body_may_use_outer_constants_and_call_functions():
    module = private_copy("""
      func.func private @plus(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
        %0 = stablehlo.add %a, %b : tensor<f32>
        return %0 : tensor<f32>
      }
      func.func @main(%x: tensor<3xf32>) -> tensor<f32> {
        %zero = stablehlo.constant dense<0.0> : tensor<f32>
        %0 = stablehlo.reduce(%x init: %zero) across dimensions = [0]
            : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
          reducer(%a: tensor<f32>, %b: tensor<f32>) {
            %1 = func.call @plus(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
            %2 = stablehlo.maximum %1, %zero : tensor<f32>
            stablehlo.return %2 : tensor<f32>
          }
        return %0 : tensor<f32>
      }""")
    assert Reference(module, "cpu").run([np.float32([1, 2, 4])]) == [7]


BATCH_NORM = """
func.func @main(%x: tensor<1x3xf16>, %scale: tensor<3xf16>, %zero: tensor<3xf16>,
                %mean: tensor<3xf16>) -> tensor<1x3xf16> {
  %0 = "stablehlo.batch_norm_inference"(%x, %scale, %zero, %mean, %zero)
      {epsilon = 0x38800000 : f32, feature_index = 1 : i64}  // 2 ** -14
      : (tensor<1x3xf16>, tensor<3xf16>, tensor<3xf16>, tensor<3xf16>, tensor<3xf16>)
      -> tensor<1x3xf16>
  return %0 : tensor<1x3xf16>
}"""


def test_a_batch_norm_follows_the_formula_of_the_spec_and_not_that_of_xla():
    inputs = list(map(np.float16, ([[700, 3, inf]], [1, 2, 1], [0, 0, 0], [700, 1, 0])))
    report = sanopt.validate(BATCH_NORM, *inputs)
    assert (report.verdict, report.stock_verdict, report.ops_on_xla) == ("holds", "differs", ())
    assert report.differences[0].family == "batch_norm"
    (result,) = Reference(private_copy(BATCH_NORM), "cpu").run(inputs)
    assert result.tolist() == [[0, 512, inf]]
