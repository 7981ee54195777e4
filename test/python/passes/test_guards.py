"""The guards change no value, in any format or shape."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import sanopt
from sanopt._runtime.xla import Executable
from sanopt.passes.guards import patterns
from sanopt.passes.guards.runtime_zero import RuntimeZeros
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.floats import DTYPE_NAMES, format_named

pytestmark = [pytest.mark.usefixtures("x64"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]
nan, inf = np.nan, np.inf
SPECIAL = [nan, inf, -inf, 0.0, -0.0, 1.5, -2.0]

GUARDS = [
    patterns.FENCE,
    patterns.NEVER_NEGATE,
    patterns.ADD_ZERO_TO_BITS,
]


def assert_same(result, expected):
    """Equal, down to the sign of a zero. A NaN's own sign is free."""
    result, expected = (
        np.asarray(each).astype(np.complex128).view(float) for each in (result, expected)
    )
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(
        np.signbit(result[expected == 0]), np.signbit(expected[expected == 0])
    )


def through(pattern, values, platform):
    def guard_the_result(module):
        *_, end = module.body.operations[0].regions[0].blocks[0].operations
        shared = patterns.Shared(RuntimeZeros(module), {})
        assert shared.zeros.reaches(end.operation.block)
        end.operands[0] = pattern.emit(Builder.before(end), end.operands[0], shared)

    text = sanopt.run_passes(jax.jit(lambda x: x).lower(values).as_text(), [guard_the_result])
    assert "stablehlo." in text
    return Executable(text, platform=platform)([values])[0]


def bit_patterns(name):
    """All of them, or for a wide format each value of the top 16 bits over 0...0 and 0...1."""
    format, dtype = format_named(name), np.dtype(DTYPE_NAMES[name])
    top = np.arange(2 ** min(format.width, 16), dtype=f"u{dtype.itemsize}")
    if format.width > 16:
        top = np.concatenate([top << format.width - 16, top << format.width - 16 | 1])
    return top.view(dtype)


@pytest.mark.parametrize("pattern", GUARDS, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("name", ["f64", "f32", "f16", "bf16", "f8E5M2", "f8E4M3FN", "f8E4M3FNUZ"])
def test_a_guard_returns_every_bit_pattern(name, pattern, platform):
    values = bit_patterns(name)
    result, bits = through(pattern, values, platform), f"u{values.itemsize}"
    # Any select may respell a NaN of a type that the CPU lacks.
    exact = ~np.isnan(values.astype(float)) | (name in ("f16", "f32", "f64"))
    np.testing.assert_array_equal(result.view(bits)[exact], values.view(bits)[exact])
    assert np.isnan(result[~exact].astype(float)).all()


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("f4E2M1FN", patterns.FENCE),
        ("f8E4M3FN", patterns.NEVER_FLIP_BITS),
        ("f16", patterns.SHIFT_BITS_BY_ZERO),
    ],
)
def test_the_narrow_formats_keep_their_bits(name, pattern, platform):
    values = bit_patterns(name)
    assert through(pattern, values, platform).tobytes() == values.tobytes()


def test_a_guarded_f16_product_of_four_rows_compiles():
    """With an add of 16 bits for its guard, LLVM aborts on a CPU that has AVX-512."""
    scales, x = np.float16([1, 2, 3, inf]), np.zeros((4, 6), np.float16)
    is_nan = sanopt.jit(lambda s, x: jnp.isnan((s[:, None] * x).astype(np.float32)))(scales, x)
    assert is_nan.sum(1).tolist() == [0, 0, 0, 6]


def test_rounding_returns_every_bf16():
    values = bit_patterns("bf16")
    assert_same(through(patterns.ROUND_TO_BF16, values, "cpu"), values)


@pytest.mark.parametrize("passes", ["nan-preserving", "nan-preserving{platform=any}"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, jnp.bfloat16, np.complex64])
@pytest.mark.parametrize(
    "move",  # A complex `x * 1` is no move: each part of the result reads both parts of `x`.
    [abs, lambda x: -x, lambda x: x.real * 1, lambda x: x.at[np.int32([0])].set(x[1])],
)
def test_a_subnormal_that_is_only_moved_stays(move, dtype, passes):
    def fn(x):
        moved = move(x)
        return moved, jnp.arccos(moved), moved + x

    x = np.full(4, jnp.finfo(dtype).smallest_subnormal * 3, dtype)
    stock, guarded = (jit(x)[0] for jit in (jax.jit(fn), sanopt.jit(fn, passes=passes)))
    assert np.asarray(guarded).tobytes() == np.asarray(stock).tobytes()


@pytest.mark.parametrize("passes", ["nan-preserving", "nan-preserving{platform=any}"])
def test_the_spacing_of_zero(passes):
    x = np.zeros(2, np.float32)
    assert (
        np.asarray(sanopt.jit(jnp.spacing, passes=passes)(x)).tobytes() == np.spacing(x).tobytes()
    )


@pytest.mark.parametrize("passes", ["nan-preserving", "nan-preserving{platform=any}"])
def test_guards_on_fp8_do_not_stall_the_compiler(passes):
    script = f"""if True:
        import jax.numpy as jnp, sanopt
        f8, x = jnp.float8_e4m3fn, jnp.ones((67, 65), jnp.bfloat16)
        fn = lambda x: 1 / ((x[::-1] * (x != 0)).astype(f8) * x.astype(f8)).astype(x.dtype)
        assert (sanopt.jit(fn, passes={passes!r})(x) == 1).all()"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
@pytest.mark.parametrize("update", ["set", "add", "mul", "max"])
def test_a_scatter_in_a_loop_stays_in_place(update, dtype):
    def fill(table):
        def trip(i, state):
            table, total = state
            table = getattr(table.at[i], update)(table[i - 1] * 3)
            return table, total + 1 / (table[i] + 1).astype(np.float32)

        return lax.fori_loop(1, 100, trip, (table, np.float32(0)))

    table = np.ones(100_000, dtype)
    stock, guarded = (
        jit(fill).lower(table).compile().memory_analysis().temp_size_in_bytes
        for jit in (jax.jit, sanopt.jit)
    )
    assert guarded - stock < table.nbytes / 2


def test_the_sign_of_a_nan_passes_through_guards(platform):
    def signs(x, y):
        product = x * y
        return jnp.signbit(product), jnp.copysign(1.0, product), product + y

    x, y = np.float32([nan, -nan, -0.0]), np.float32([1, 1, 1])
    for guarded, stock in zip(sanopt.jit(signs)(x, y)[:2], jax.jit(signs)(x, y)[:2], strict=True):
        np.testing.assert_array_equal(guarded, stock)


@pytest.mark.parametrize(
    "dtype",
    [
        np.float16,
        jnp.bfloat16,
        np.float32,
        np.float64,
        jnp.float8_e5m2,
        jnp.float8_e4m3fn,
        jnp.float4_e2m1fn,
    ],
)
def test_a_masked_product_is_ieee_exact(dtype, platform):
    x, keep = np.array(SPECIAL * 2).astype(dtype), np.repeat([False, True], len(SPECIAL))
    assert_same(sanopt.jit(lambda x, p: x * p.astype(dtype))(x, keep), x * keep.astype(dtype))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_nan_survives_a_mask(dtype, platform):
    x, keep = np.array([complex(nan, 1), 2 + 3j, 2 + 3j], dtype), np.array([False, False, True])
    assert_same(sanopt.jit(lambda x, p: x * p.astype(dtype))(x, keep), x * keep)


def test_a_product_that_cannot_be_nan_is_still_rounded():
    i = np.arange(1, 99, dtype=np.int32)
    y = i.astype("f") * np.float32(0.1)

    def residue(i, y):
        return i.astype("f") * np.float32(0.1) - y

    assert jax.jit(residue)(i, y).any()
    assert not sanopt.jit(residue)(i, y).any()


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (3, 40), (40, 3), (2, 3, 4), (0, 2)])
def test_a_scalar_divisor_is_hidden_in_any_shape(shape, platform):
    x = np.full(shape, 41, np.float32)
    by_constant, by_argument = sanopt.jit(lambda x, y: (x / 41, x / y))(x, np.float32(41))
    assert (by_constant == 1).all()
    assert (by_argument == 1).all()


def test_fp8_scatters_and_windows_take_the_guards_for_any_target():
    def fn(x):
        alone = lax.reduce_window(x, x.dtype.type(0), lax.add, [1], [1], "VALID")
        return x.at[jnp.array([0, 0])].add(alone), x.astype(np.float32).sum()

    guarded = sanopt.jit(fn, passes="nan-preserving{platform=any}")
    assert guarded(np.ones(2, jnp.float8_e4m3fn))[0].tolist() == [3, 1]


def test_a_hidden_broadcast_of_four_halves_compiles():
    def fn(a, b, c, rows):
        return jnp.where(b / (a / rows[..., None]) == c, np.float16(1), np.nan)

    x = np.ones((1, 4, 6), np.float16)
    assert (sanopt.jit(fn)(x, x, x, x[..., 0]) == 1).all()


def test_a_sum_of_a_broadcast_stays_a_sum_along_a_short_axis():
    def total(a):
        return lax.reduce(jnp.broadcast_to(a, (3, 40)), np.float32(0), lax.add, [0])

    assert "multiply" not in sanopt.jit(total).lower(np.float32(1)).compile().as_text()


@pytest.mark.parametrize("rows", [1, 3])
def test_dynamic_shapes(rows, platform):
    def fn(x, keep):
        return x * keep, jnp.sqrt(jnp.full_like(x, 41) / 41 - 1), 1 / (-x * 0 + 0).max(0)

    shape = jax.export.symbolic_shape("rows, columns")
    specs = jax.ShapeDtypeStruct(shape, np.float32), jax.ShapeDtypeStruct(shape, bool)
    x, keep = np.float32([[nan, 2]] * rows), np.zeros((rows, 2), bool)
    masked, root, reciprocal = jax.export.export(sanopt.jit(fn))(*specs).call(x, keep)
    assert_same(masked, x * keep)
    assert_same(root, np.zeros_like(x))
    assert_same(reciprocal, [nan, inf])


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("name", ["max", "min"])
def test_a_large_extremum_is_exact(name, dtype, platform):
    x = np.random.default_rng(0).normal(size=(6, 1024)).astype(dtype)
    x[0, 7], x[1, 7], x[2, 7], x[3], x[4] = nan, inf, -inf, -abs(x[3]), abs(x[4])
    x[5, :2] = inf, -inf
    for axis in (0, 1):
        result = sanopt.jit(getattr(jnp, name), static_argnums=1)(x, axis)
        assert_same(result, getattr(x.astype(float), name)(axis))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(8, 4096), (4096, 8), (64, 128)])
def test_a_large_sum_rounds_each_product(shape, dtype, platform):
    x = np.zeros(shape, dtype)
    x[:, 0] = x[:, 1] = np.random.default_rng(0).normal(size=len(x))
    y = x * np.resize([1, -1], shape[1]).astype(dtype)
    assert not sanopt.jit(lambda x, y: (x * y).sum(1))(x, y).any()


def test_pairwise_squares_are_summed_without_being_stored():
    def distances(x):
        return ((x[:, None] - x) ** 2).sum(-1)

    x = np.ones((256, 64), np.float32)
    compiled = sanopt.jit(distances).lower(jax.device_put(x, jax.devices("cpu")[0])).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < len(x) * x.nbytes / 4


@pytest.mark.parametrize(
    "fn", [jax.nn.softmax, jax.nn.log_softmax, lambda x: jax.nn.logsumexp(x, -1, keepdims=True)]
)
def test_softmax_keeps_its_max_and_still_shows_a_nan(fn, platform):
    x = np.ones((2, 4096), np.float32)
    x[0, 77] = nan
    guarded = sanopt.jit(fn)
    assert guarded.lower(x).as_text().count("stablehlo.reduce") == 2
    assert "(tensor<2x4096xi32>, tensor<i32>)" not in guarded.lower(x).as_text()
    assert np.isnan(guarded(x)[0]).all()
    assert np.isfinite(guarded(x)[1]).all()


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: jnp.exp(x - x.max(1, keepdims=True)),
        lambda x: (e := jnp.exp(x - x.max(1, keepdims=True))) / e.sum(0),
        lambda x: (e := jnp.exp(x - x.max(1, keepdims=True))) / e.sum(1)[None, :],
    ],
)
def test_a_max_is_guarded_where_no_sum_covers_for_it(fn):
    x = np.ones((64, 64), np.float32)
    x[3, 7] = nan
    assert "nan_restored" in sanopt.run_passes(jax.jit(fn).lower(x).as_text())
    assert np.isnan(sanopt.jit(fn)(x)[3]).all()


def test_a_custom_reduction_of_one_term_keeps_its_start(platform):
    def fn(x, start):
        def pairs(a, b):
            return a[0] + b[0] * 2, a[1] - b[1]

        return lax.reduce((x, x), (start, start), pairs, [0])

    first, second = sanopt.jit(fn)(np.float32([[1, 2]]), np.float32(inf))
    assert_same(first, [inf, inf])
    assert_same(second, [inf, inf])


def test_only_bitwise_copies_come_out_of_data_movement():
    def move(x, i):
        return jnp.concatenate([x.T.reshape(-1), jnp.pad(x[i], 1), jnp.where(x > 0, x, 0)[0]])

    text = jax.jit(move).lower(np.ones((3, 4), np.float32), 1).as_text()
    assert sanopt.run_passes(text) == sanopt.run_passes(text, [])


def test_two_tangles_of_integers_are_not_compared_path_by_path():
    def mixed(state):
        for _ in range(6):
            state = jnp.stack([state[n] + state[n - 1] for n in range(8)])
        return state[0]

    ones = np.ones(8, np.int32)
    assert sanopt.jit(lambda a, b: 1.5 * (mixed(a) - mixed(b)))(ones, 0 * ones) == 96


def test_a_long_chain_needs_no_recursion():
    steps = [f"%v{i + 1} = stablehlo.negate %v{i} : tensor<4xf32>" for i in range(20_000)]
    text = f"""func.func @main(%x: tensor<4xf32>, %p: tensor<4xi1>) -> tensor<4xf32> {{
        %v0 = stablehlo.convert %p : (tensor<4xi1>) -> tensor<4xf32>
        {chr(10).join(steps)}
        %r = stablehlo.multiply %x, %v20000 : tensor<4xf32>
        return %r : tensor<4xf32> }}"""
    assert "stablehlo.convert" not in sanopt.run_passes(text)


@pytest.mark.parametrize(
    "zero",
    [
        lambda: jax.nn.relu(jnp.bfloat16(-0.0)),
        lambda: -jnp.array([0.0, -0.0]).min(),
        lambda: lax.cummax(jnp.array([-0.0, 0.0, -0.0]))[1:],
        lambda: jnp.full(2, -0.0).at[jnp.array([0, 1])].max(0.0),
    ],
)
def test_negative_zero_is_the_lesser_among_constants_too(zero, platform):
    assert np.isposinf(np.float32(sanopt.jit(lambda: 1 / zero())())).all()


@pytest.mark.parametrize(
    "zero",
    [
        lambda one, crumb: jnp.stack([one, crumb]).sum(0) - one,
        lambda one, crumb: jnp.einsum("ij,ij->i", one + crumb - one, one),
        lambda one, crumb: (one + crumb - one).max(1),
        lambda one, crumb: jnp.stack([one, crumb]).max(0) + crumb - one,
        lambda one, crumb: (one + crumb - one) @ one,
    ],
)
def test_bf16_is_rounded_next_to_a_large_reduction(zero, platform):
    one, crumb = (np.full((128, 128), each, jnp.bfloat16) for each in (1, 2**-9))
    assert np.isposinf(np.float32(sanopt.jit(lambda *xs: 1 / zero(*xs))(one, crumb))).all()


@pytest.mark.parametrize("exp", [jnp.exp, jnp.cosh, jnp.expm1, jax.nn.sigmoid])
@pytest.mark.parametrize(
    "known_nan",
    [
        lambda x: -(x * nan) * 2 + x,
        lambda x: jnp.zeros_like(x) / 0,
        lambda x: x + jnp.log(-jnp.ones_like(x)),
        lambda x: jnp.pad(x, 1, constant_values=nan),
        lambda x: jnp.where(x > 0, nan, jnp.ones_like(x)),
        lambda x: jnp.where(x > 0, x + nan, x * nan),
        lambda x: jnp.log(jnp.where(x > 0, -jnp.ones_like(x), 1)),
        lambda x: (lambda u: u / u)(jnp.pad(x, 1)),
        lambda x: (lambda u: jnp.fmod(u, u))(x.at[0].set(0)),
        lambda x: jnp.log(jnp.arange(x.size, dtype=x.dtype) - 1),
        lambda x: (x + nan)[x.astype(int)],
        lambda x: (x + nan)[:, None].max(1),
        lambda x: lax.cond(True, lambda: x + nan, lambda: x),
        lambda x: lax.fori_loop(0, 1, lambda _, x: x + nan, x),
        lambda x: x + jnp.array([nan] * x.size + [1], x.dtype)[:-1],
        lambda x: x + jnp.concatenate([np.array([nan, 1], x.dtype), x])[0],
        lambda x: x + jnp.stack([x[:2], np.array([nan, 1], x.dtype)])[1, 0],
        lambda x: (x + nan).view(f"i{x.itemsize}").view(x.dtype),
        lambda x: jnp.pad(x.astype(f"i{x.itemsize}"), 8, constant_values=-1).view(x.dtype),
        lambda x: jnp.pad(x.astype(f"i{x.itemsize}"), 8).view(x.dtype) * jnp.inf,
    ],
)
def test_exp_of_a_nan_that_the_code_generator_knows(exp, known_nan, platform):
    for x in (np.ones(4, np.float32), np.ones(8192, jnp.bfloat16)):
        assert np.isnan(sanopt.jit(lambda x: exp(known_nan(x)))(x)[0])


def test_exp_of_a_complex_number_whose_real_part_is_a_known_nan(platform):
    angles = np.float32([0, 1])
    result = np.asarray(sanopt.jit(lambda y: jnp.exp(lax.complex(y + nan, y)))(angles))
    np.testing.assert_array_equal([result.real, result.imag], [[nan, nan], [0, nan]])


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("update", ["set", "add"])
def test_adding_the_zeros_around_a_scattered_element(size, update, platform):
    def poles(x, i, u):
        return 1 / (x + getattr(jnp.zeros_like(x).at[i], update)(u))

    result = sanopt.jit(poles)(np.full(size, -0.0, np.float32), np.int32(0), np.float32(4))
    np.testing.assert_array_equal(result, [0.25] + [inf] * (size - 1))


def test_a_sharded_scan_still_writes_its_results_in_place():
    mesh = jax.sharding.Mesh(np.array(jax.devices("cpu")[:2]), ["d"])
    x = jax.device_put(np.full((6, 4), -0.0, "f"), jax.NamedSharding(mesh, jax.P(None, "d")))

    def poles(x):
        return 1 / lax.scan(lambda c, x: (c + 1, c * x), 1.0, x)[1]

    lines = sanopt.jit(poles).lower(x).as_text().splitlines()
    (update,) = (line for line in lines if "stablehlo.dynamic_update_slice" in line)
    assert update.endswith("tensor<6x4xf32>")  # As integers, each trip would convert all of it.
    assert_same(sanopt.jit(poles)(x), np.full((6, 4), -inf))


@pytest.mark.parametrize(
    "update",
    [
        lambda x, u, i: lax.dynamic_update_slice(x, u, [i, 0 * i]),
        lambda x, u, i: x.at[i[None]].set(u),
        lambda x, u, i: x.at[i[None]].add(u),
    ],
)
def test_an_update_whose_unit_axis_is_sharded_keeps_its_negative_zeros(update):
    rows = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices("cpu")[:2]), ["d"]), jax.P("d"))

    def poles(x, u, i):
        return 1 / update(x, lax.with_sharding_constraint(u, rows), i)

    x = jax.device_put(np.full((8, 4), -0.0, "f"), rows)
    arguments = x, np.full((1, 4), -0.0, "f"), np.int32(5)
    assert (jax.jit(poles)(*arguments) > 0).any()
    assert_same(sanopt.jit(poles)(*arguments), np.full((8, 4), -inf))
