"""Convolutions multiply by every zero that the spec has, and by no other."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import sanopt
from sanopt._runtime.arrays import classes
from sanopt._runtime.interpreter import Interpreter

pytestmark = [pytest.mark.usefixtures("x64"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

# The image's shape, the kernel's, and the options, in NCW and OIW order.
FORMS = {
    "dilated": ((2, 2, 5), (3, 2, 3), {"lhs_dilation": [2], "padding": [(1, 1)]}),
    "large kernel": ((2, 4, 2), (4, 4, 5), {"padding": [(4, 4)]}),
    "tiny result": ((1, 2, 5), (1, 2, 3), {"padding": [(1, 0)], "window_strides": [2]}),
    "pure padding": ((3, 8, 2), (2, 8, 1), {"padding": [(0, 1)]}),
    "same": ((2, 4, 8), (4, 4, 3), {"padding": [(1, 1)]}),
    "feature groups": ((2, 4, 5), (4, 1, 2), {"feature_group_count": 4, "padding": [(2, 0)]}),
    "batch groups": ((6, 2, 5), (4, 2, 3), {"batch_group_count": 2}),
}


def convolution(options):
    options = {"window_strides": [1], "padding": [(0, 0)], **options}
    return lambda x, k: lax.conv_general_dilated(x, k, **options)


def operands(image, kernel, dtype):
    rng = np.random.default_rng(0)
    x, k = (rng.choice([1.0, -1.0, 2.0], shape).astype(dtype) for shape in (image, kernel))
    k[0, 0, 0], x[-1, -1, -1] = np.inf, np.nan
    return x, k


def by_the_spec(fn, *arrays):
    return Interpreter(jax.jit(fn).lower(*arrays).as_text())(arrays)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, jnp.bfloat16])
@pytest.mark.parametrize("form", FORMS)
def test_matches_the_reference_interpreter(form, dtype, platform):
    image, kernel, options = FORMS[form]
    arrays = operands(image, kernel, dtype)
    result = sanopt.jit(convolution(options))(*arrays)
    expected = by_the_spec(convolution(options), *arrays)
    np.testing.assert_array_equal(np.asarray(result, float), expected.astype(float))


def test_stock_xla_departs_from_it():
    image, kernel, options = FORMS["dilated"]
    arrays = operands(image, kernel, np.float32)
    result = np.asarray(jax.jit(convolution(options))(*arrays))
    assert not np.array_equal(classes(result), classes(by_the_spec(convolution(options), *arrays)))


@pytest.mark.parametrize("form", ["dilated", "feature groups", "batch groups"])
def test_dynamic_batch_and_width(form, platform):
    image, kernel, options = FORMS[form]
    x, k = operands(image, kernel, np.float64)
    shape = jax.export.symbolic_shape("2 * n, _, w", like=image, constraints=["w >= 4"])
    exported = jax.export.export(sanopt.jit(convolution(options)))(
        jax.ShapeDtypeStruct(shape, x.dtype), k
    )
    np.testing.assert_array_equal(exported.call(x, k), by_the_spec(convolution(options), x, k))


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (1, 1)], ids=str)
def test_batch_groups_on_sharded_operands(axes):
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], "d")
    image, kernel, options = FORMS["batch groups"]
    arrays = operands(image, kernel, np.float32)
    specs = (jax.P() if axis is None else jax.P(*[None] * axis, "d") for axis in axes)
    sharded = jax.device_put(arrays, tuple(jax.NamedSharding(mesh, each) for each in specs))
    result = sanopt.jit(convolution(options))(*sharded)
    np.testing.assert_array_equal(result, by_the_spec(convolution(options), *arrays))
    clean = [jnp.sign(jnp.nan_to_num(each)) for each in sharded]
    guarded, stock = (jit(convolution(options))(*clean) for jit in (sanopt.jit, jax.jit))
    np.testing.assert_array_equal(guarded, stock)


def test_a_widening_convolution_of_constants_compiles_when_sharded():
    along = jax.NamedSharding(
        jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), jax.P(None, None, "d")
    )

    def fn():
        image = lax.with_sharding_constraint(jnp.ones((2, 3, 2), jnp.float8_e4m3fn), along)
        options = {"padding": [(2, 0)], "preferred_element_type": jnp.float32}
        result = convolution(options)(image, jnp.ones((1, 3, 3), jnp.float8_e4m3fn))
        return lax.with_sharding_constraint(result, along)

    assert sanopt.jit(fn)().tolist() == [[[3, 6]]] * 2


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_feature_groups_on_sharded_features(dtype):
    features = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:2], "d"), jax.P(None, "d"))
    x, k = np.arange(4, dtype=dtype).reshape(1, 4, 1), np.arange(16, dtype=dtype).reshape(8, 2, 1)
    fn = convolution({"feature_group_count": 2})
    np.testing.assert_array_equal(sanopt.jit(fn)(jax.device_put(x, features), k), fn(x, k))


def on_four_devices(x, *axes):
    mesh = jax.sharding.Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("a", "b"))
    place = lax.with_sharding_constraint if isinstance(x, jax.core.Tracer) else jax.device_put
    return place(x, jax.NamedSharding(mesh, jax.P(*axes)))


def test_feature_groups_of_a_sharded_kernel_are_summed_once():
    def fn(x, k):
        return on_four_devices(convolution({"feature_group_count": 2})(x, k), None, "a", "b")

    x, k = np.ones((1, 4, 4), "f"), np.full((2, 2, 1), 1e38, "f")
    result = sanopt.jit(fn)(on_four_devices(x, None, "a"), on_four_devices(k, None, "a"))
    np.testing.assert_array_equal(result, np.float32(2e38))


def test_fewer_batch_groups_than_devices():
    convolve = convolution({"batch_group_count": 2, "padding": [(0, 2)]})

    def fn(x, k):
        return on_four_devices(convolve(on_four_devices(x, None, None, "b"), k), "b")

    x, k = np.ones((4, 1, 9), "f"), np.ones((4, 1, 3), "f")
    result = sanopt.jit(fn)(x, on_four_devices(k, ("a", "b")))
    np.testing.assert_array_equal(result, by_the_spec(convolve, x, k))


@pytest.mark.parametrize("axes", [("a", "b"), ("b", "a")], ids="".join)
@pytest.mark.parametrize("first", [0, np.inf])
def test_an_fft_along_a_sharded_axis(first, axes):
    x = np.complex64([[[first, 1, *[0] * 14]]])
    result = sanopt.jit(lambda x: jnp.fft.fft(x).real)(on_four_devices(x, None, None, axes))
    np.testing.assert_allclose(result, np.fft.fft(x).real, atol=1e-6)
