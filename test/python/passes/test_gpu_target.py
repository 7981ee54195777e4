"""What the guards leave in the PTX and the HLO for an H100. It is compiled and read, never run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sanopt
from sanopt._pipeline.targets import running
from sanopt._runtime import h100
from sanopt.passes.ir.functions import nested_ops
from sanopt.passes.ir.ops import kind_of

pytest.importorskip("jax_plugins.xla_cuda13", reason="needs the gpu-compiler extra")
examined = pytest.mark.skipif(not running("gpu").is_examined, reason="it gets every guard")
X = np.ones((256, 512), np.float32)


def instructions(fn, *arrays, jit=sanopt.jit):
    return {word for word in h100.ptx(jit(fn), *arrays).split() if word[:1].isalpha()}


def having(words, *prefixes):
    return {word for word in words if word.startswith(prefixes)}


@examined
@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64])
def test_no_multiply_can_be_contracted(dtype, x64):
    """So the guards against FMA can go. ptxas may fuse only a `mul` that has no rounding mode."""

    def products(a, b, n):
        scaled = a * b
        return (
            a * b + a,
            (a * a - b).sum(1),
            a * (1 - n.astype(dtype)),
            scaled - scaled.max(1, keepdims=True) * b,
        )

    x = X.astype(dtype)
    words = instructions(products, x, x, X.astype(np.uint8))
    assert having(words, "mul.rn.")
    assert not having(words, "fma.", "mad.rn", "mul.f", "mul.bf", "mul.ftz")


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, b: jnp.arccos(a / abs(b)),
        lambda a, b: jnp.floor(a / b),
        lambda a, b: jnp.log(1 - a / b),
        lambda a, b: jnp.where(a / b > 1, jnp.nan, 0),
        lambda a, b: (a / b).astype(jnp.int32),
        lambda a, b: jnp.log((a / b).max(1, keepdims=True) - a),
    ],
)
def test_a_quotient_whose_last_bit_matters_is_rounded_correctly(fn):
    assert "div.full.f32" in instructions(fn, X, X, jit=jax.jit)
    assert "div.rn.f64" in instructions(fn, X, X)


def test_so_is_a_root():
    def fn(a, b):
        return jnp.log(jnp.sqrt(a) - b)

    assert having(instructions(fn, X, X, jit=jax.jit), "sqrt.approx")
    assert having(instructions(fn, X, X), "sqrt.") == {"sqrt.rn.f64"}


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, b: jax.nn.softmax(a) @ b.T,
        lambda m, v: m - 0.1 * (m / 0.3) / (jnp.sqrt(v / 0.7) + 1e-8),
    ],
    ids=["softmax", "adam"],
)
def test_others_do_not_pay(fn):
    assert "f64" not in sanopt.jit(fn).trace(X, X).lower(lowering_platforms=("cuda",)).as_text()


@examined
def test_an_option_rounds_a_whole_executable_and_guards_round_a_part():
    def fn(x):
        return jnp.sin(x / x.T)

    x = np.ones((8, 8), jnp.bfloat16)
    guarded = sanopt.jit(fn)
    assert "stablehlo.select" in guarded.trace(x).lower(lowering_platforms=("cuda",)).as_text()
    stock, whole, part = (
        h100.compile_function(each, x).as_text()
        for each in (jax.jit(fn), guarded, jax.jit(lambda x: (guarded(x), fn(-x))))
    )
    assert " select(" not in whole
    assert whole.count(" convert(") > stock.count(" convert(")
    assert " select(" in part


@pytest.mark.parametrize("passes", ["nan-preserving", "nan-preserving{platform=any}"])
def test_a_scaled_fp8_matmul_keeps_its_kernel(passes):
    def fn(a, b, scale):
        return (a.astype(scale.dtype) * scale) @ (b.astype(scale.dtype) * scale).T

    a, scale = jax.ShapeDtypeStruct((2048, 2048), jnp.float8_e4m3fn), jnp.bfloat16(1)
    assert (
        "__cublas$lt$matmul$f8"
        in h100.compile_function(
            sanopt.jit(fn, passes=passes), a, a, scale, xla_gpu_enable_triton_gemm=False
        ).as_text()
    )


def in_libraries(jit, fn, *arrays):
    """The kinds of op in the kernels that Triton and cuDNN are given."""
    compiled = h100.compile_function(jit(fn), *arrays)
    module = h100.optimised_module(compiled.runtime_executable())
    fusions = (op for op in nested_ops(module.operation) if op.name == "mhlo.fusion")
    custom = (op for op in fusions if "kCustom" in str(op.attributes["fusion_kind"]))
    return {kind_of(each.name) for op in custom for each in nested_ops(op)}


def scaled_by_row(x):
    return x * x.sum(1, keepdims=True)


@examined
def test_a_convert_to_fp8_inside_triton_does_not_saturate():
    def fn(x):
        return scaled_by_row(x).astype(jnp.float8_e4m3fn)

    stock = instructions(fn, X, jit=jax.jit)
    assert having(stock, "cvt.rn.satfinite")
    assert not having(stock, "selp")
    assert having(instructions(fn, X), "selp")
    assert "reduce" in in_libraries(sanopt.jit, fn, X)


@examined
@pytest.mark.parametrize(
    "accumulate",
    [
        lambda x: x.cumsum(1),
        lambda x: x * jax.lax.reduce_window(x, 0.0, jax.lax.add, (1, x.shape[1]), (1, 1), "VALID"),
    ],
    ids=["scan", "window"],
)
def test_a_convert_to_fp8_beside_a_scan_or_a_window_does_not_saturate(accumulate):
    compiled = h100.compile_function(
        sanopt.jit(lambda x: accumulate(x).astype(jnp.float8_e4m3fn)), X
    )
    assert "constant(464)" in compiled.as_text()  # The least size that overflows.


@examined
def test_a_negation_inside_triton_keeps_the_sign_of_zero():
    def fn(x):
        return 1 / -(x * jax.lax.rsqrt((x * x).sum(1, keepdims=True) + 1))

    def is_exact(jit):
        return not having(instructions(fn, X, jit=jit), "sub.rn.f32")

    assert is_exact(sanopt.jit)
    assert is_exact(jax.jit) == (jax.__version_info__ >= (0, 12))


@examined
def test_a_short_matmul_does_not_start_from_what_is_added_to_it():
    def fn(a, b):
        return a @ b + 1e-10

    assert "add" in in_libraries(jax.jit, fn, X[:, :16], X[:16])
    assert "add" not in in_libraries(sanopt.jit, fn, X[:, :16], X[:16])


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="it makes no cuDNN graphs")
def test_the_ops_after_a_convolution_stay_out_of_cudnn():
    def fn(x, k):
        return jnp.maximum(jax.lax.conv(x, k, [1, 1], "SAME"), x)

    x, k = np.ones((2, 16, 8, 8), "f"), np.ones((16, 16, 3, 3), "f")
    assert "maximum" in in_libraries(jax.jit, fn, x, k)
    assert not {"maximum", "clamp"} & in_libraries(sanopt.jit, fn, x, k)


@examined
def test_a_scattered_max_tells_the_zeros_apart():
    def fn(x, i):
        return 1 / x.at[i].max(x[::-1])

    arrays = X[0], X[0].astype(np.int32)
    assert "setp.ge.f32" in instructions(fn, *arrays, jit=jax.jit)
    assert "setp.ge.f32" not in instructions(fn, *arrays)


def test_a_cumulative_sum_compiles():
    compiled = h100.compile_function(sanopt.jit(lambda x: jnp.cumsum(x * x, 1)), X)
    assert compiled.out_info.shape == X.shape
