"""Programs of many kinds whose class XLA changes. The expected classes are model-labelled.

A case has one letter for each element of its first output: N for NaN, + and - for the infinities,
and f for finite. One letter alone stands for all.
"""

# ruff: noqa: E501

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import sanopt
from sanopt._runtime import xla

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
nan, inf = np.nan, np.inf
f32, f16, i32, u32 = np.float32, np.float16, np.int32, np.uint32
bf16, f8 = jnp.bfloat16, jnp.float8_e4m3fn
ds, dus = lax.dynamic_slice, lax.dynamic_update_slice
MESH = Mesh(np.array(jax.devices("cpu")[:2]), ("d",))
SPLIT = PartitionSpec("d")
TOP = 3.3895e38  # The largest bf16. Adding 1e36 overflows bf16 but not f32.


def array(values, dtype=f32):
    return np.array(values, np.float64).astype(dtype)


def full(shape, value, dtype=f32):
    return array(np.full(shape, value), dtype)


def sharded(values, dtype=f32):
    return jax.device_put(array(values, dtype), NamedSharding(MESH, SPLIT))


def sharded_complex(real, imag):
    return jax.device_put(np.full(4, complex(real, imag), np.complex64), NamedSharding(MESH, SPLIT))


def per_device(f):
    return jax.shard_map(f, mesh=MESH, in_specs=SPLIT, out_specs=SPLIT, check_vma=False)


def wide_dot(spec):
    return lambda x, y, w: jnp.einsum(spec, x + y, w, preferred_element_type=f32)


def overflowing(shape, weights):
    return [full(shape, TOP, bf16), full(shape, 1e36, bf16), full(weights, 1e-3, bf16)]


def window_or_updated(x, i, j, u, keep):
    window = ds(x, [i], [2])
    return jnp.where(keep, window, dus(window, u, [j]))


def window_from_loop(x, i, j):
    return ds(lax.fori_loop(0, 1, lambda _, c: ds(x, [i], [2]), jnp.zeros(2)), [j], [1])


def pooled(start, padding):
    def f(x):
        padded = lax.pad(x, f32(start), [(0, 0, 0), (1, 1, 0)])
        return lax.reduce_window(padded, f32(start), lax.max, (1, 2), (1, 1), padding)

    return f


def pooling_gradient(x, g):
    return jax.vjp(lambda x: lax.reduce_window(x, -inf, lax.max, [2], [1], "VALID"), x)[1](g)[0]


def causal_conv(x):
    y = lax.conv_general_dilated(x[None, None], jnp.ones((2, 1, 3)), [1], [(2, 0)])
    return lax.with_sharding_constraint(y, NamedSharding(MESH, PartitionSpec(None, "d")))[0, 0]


def padded_pointwise_conv(x, k):
    x = lax.with_sharding_constraint(x, NamedSharding(MESH, PartitionSpec(None, "d")))
    y = lax.conv_general_dilated(x, k, [1], [(1, 0)], None, [2], ("NHC", "OHI", "NHC"))
    return lax.with_sharding_constraint(y, NamedSharding(MESH, PartitionSpec(None, None, "d")))


def widening_conv(x):
    options = {"feature_group_count": 6, "preferred_element_type": f32}
    options |= {"dimension_numbers": ("NHWC", "OHWI", "NHWC")}
    kernel = jnp.ones((24, 2, 1, 1), bf16)
    y = lax.conv_general_dilated(x[None], kernel, [1, 1], [(1, 1), (0, 0)], **options)
    return lax.with_sharding_constraint(y, NamedSharding(MESH, PartitionSpec(*[None] * 3, "d")))


def weight_gradient(x, kernel, weights):
    def loss(kernel):
        return (lax.conv(x[None, None], kernel[None, None], [1], "VALID") * weights[:7]).sum()

    return jax.grad(loss)(kernel)


def conv_of_constants(x):
    image = np.arange(1, 65, dtype=f32).reshape(1, 1, 8, 8)
    kernel = np.ones((1, 1, 5, 5), f32)
    kernel[0, 0, 0, 0] = inf
    return (lax.conv(jnp.array(image), jnp.array(kernel), (1, 1), "SAME") + x)[0, 0, 0, 0]


def sum_of_negated(x, start):
    return lax.reduce(-x, start, lax.add, [0])


class AnyLength:
    """Export `f(vector, scalar)` with a symbolic length, and call that."""

    def __init__(self, f):
        self.f = f

    def compiled(self, jit):
        shapes = [jax.ShapeDtypeStruct(each, f32) for each in (export.symbolic_shape("n"), ())]
        return export.export(jit(self.f))(*shapes).call


def same_conv(x, k):
    return lax.conv(x, k, (1,), "SAME")


def slice_of_a_shard(x, i):
    x = lax.with_sharding_constraint(x, NamedSharding(MESH, PartitionSpec()))
    specs = {"in_specs": (SPLIT, PartitionSpec()), "out_specs": SPLIT}
    return jax.shard_map(lambda x, i: ds(x, [i], [1]), mesh=MESH, check_vma=False, **specs)(x, i)


def pmax_over_one_of_two_axes(x):
    mesh = Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("d", "other"))
    specs = {"in_specs": SPLIT, "out_specs": PartitionSpec()}
    return jax.shard_map(lambda x: lax.pmax(x, "d"), mesh=mesh, axis_names={"d"}, **specs)(x)


def product_left_in_a_slot(slots, x, b):
    def trip(i, state):
        return lax.dynamic_update_slice(state[0], (x[i] * x[i])[None], [0]), state[0][0] - b

    return 1 / lax.fori_loop(0, 2, trip, (slots, b))[1]


def product_left_for_the_next_trip(a, b):
    return 1 / lax.fori_loop(0, 2, lambda i, c: ((a + i) * (a + i), c[0] - b), (a, a))[1]


KNOWN_ZEROS = {
    "pairs_of_one": lambda i: (lambda i: i[:, None] - i[None, :])(i[:1])[0],
    "reshaped_back": lambda i: (i.reshape(2, 2).reshape(4) != i).astype(i32),
    "times_one": lambda i: (i * 1 + 0) - i,
    "offsets": lambda i: i + 1 - 1 - i,
    "tables": lambda i: i + TABLE.astype(i32) - TABLE.astype(i32) - i,
    "after_many_offsets": lambda i: (lambda t: t * 1 + 0 - t)(sum([1] * 60, i)),
    "computed_twice": lambda i: (lambda f: f(i) - f(i))(lambda i: abs(abs(i * i >> 1) * i) * i),
    "piece": lambda i: jnp.concatenate([i, i + 1])[:4] - i,
    "top_of_one": lambda i: lax.top_k(i[:, None], 1)[1][:, 0],
}
UNCHANGED = {
    "stacked": lambda state, x: jnp.stack([state, x])[0],
    "rolled_back": lambda state, x: jnp.roll(jnp.roll(state, 1), -1),
}
INFINITE_KERNEL = [full((2, 4, 16), 1), full((4, 4, 3), inf)]
IDS = sharded([0, 1, 1, 0], i32)
TABLE = array([41, 82, 164, 328])
TENTHS = [full(16, 0.1), full(16, f32(0.1) * f32(0.1))]
TAIL = array([1, 2, 3, nan])
# fmt: off
CASES = [
    # z * (1 - m) is contracted when m is known to be finite.
    ("complement_done_flag", lambda r, done, v: r + (1 - done.astype(f32)) * v, [full(16, 0), full(16, 0, bool), full(16, inf)], "+"),
    ("complement_zero_sign", lambda x, z: 1 / (z * (1 - (abs(x) >= 0).astype(f32))), [full(16, 1), full(16, -1)], "-"),
    ("complement_mask", lambda z, p: z * (1 - p.astype(f32)), [full(16, inf), full(16, 0, bool)], "+"),
    ("complement_uint8", lambda z, n: z * (1 - n.astype(f32)), [full(16, inf), full(16, 0, np.uint8)], "+"),
    ("product_over_a_causal_mask", lambda x, y: 1 / (y - x * x / jnp.tri(2)), [full((2, 2), 0.1), full((2, 2), f32(0.1) * f32(0.1))], "+f++"),
    # A small loop is compiled as one function.
    ("trips_share_a_slot", product_left_in_a_slot, [full(1025, 0), full(2, 0.1), f32(0.1) * f32(0.1)], "+"),
    ("trips_of_symbolic_length", AnyLength(product_left_for_the_next_trip), [array([0.1]), f32(0.1) * f32(0.1)], "+"),
    ("symbolic_iota_of_one", AnyLength(lambda x, s: 1 / (x / (jnp.arange(x.shape[0], dtype=f32) + 41) - s)), [array([41]), f32(1)], "+"),
    # An op that the analysis has never heard of.
    ("unknown_exp2", lambda a: jnp.log(jnp.exp2(a).astype(f32) - 1), [full(2, 2**-9, bf16)], "-"),
    # A max across devices loses a NaN.
    ("collective_segment_max", lambda u, i: jax.ops.segment_max(u, i, 2), [sharded([1, 1, 1, nan]), IDS], "Nf"),
    ("collective_at_max", lambda x, i, u: x.at[i].max(u), [array([0, 0]), IDS, sharded([1, 1, 1, nan])], "Nf"),
    ("collective_over_some_axes", pmax_over_one_of_two_axes, [array([1, nan])], "N"),
    ("collective_export_for_one_device", AnyLength(lambda x, s: x.max() + s), [sharded([1, 1, 1, nan]), f32(0)], "N"),
    ("collective_f8_pmax", per_device(lambda x: lax.pmax(x, "d")), [array([1, nan], f8)], "N"),
    # XLA widens an operand itself, and the narrow result before it is never rounded.
    ("widen_vector_dot", wide_dot("i,i->"), overflowing(128, 128), "+"),
    ("widen_small_matmul", wide_dot("ij,jk->ik"), overflowing((2, 2), (2, 2)), "+"),
    ("widen_conv", lambda x, y, w: lax.conv(x + y, w, (1,), "VALID", preferred_element_type=f32), overflowing((2, 2, 8), (2, 2, 2)), "+"),
    ("widen_f8_dot_f16", lambda x, y, w: jnp.dot(x + y, w, preferred_element_type=f16), [full((128, 128), v, f8) for v in (400, 400, 1 / 64)], "N"),
    ("widen_psum", per_device(lambda x, y: lax.psum(x + y, "d")), [array([TOP, -1e38], bf16), array([1e36, 0], bf16)], "+"),
    ("widen_erf_inv", lambda x: lax.erf_inv(jnp.tanh(x)), [array([4, 4], bf16)], "+"),
    # A power with a constant exponent becomes a multiply or a divide, which is regrouped.
    ("power_square_scalar", lambda x: (x * 1e-15) ** 2.0, [f32(1e25)], "f"),
    ("power_square_table", lambda x: (x * array([1e-15, 2e-15])) ** 2.0, [array([1e25, 1e25])], "f"),
    ("power_inverse_of_power", lambda a, b: jnp.log((a**b) ** -1.0), [full(2, 10, f16), full(2, 5, f16)], "-"),
    # Dynamic slices or updates merge, with an index out of range.
    ("slice_update_in_update", lambda a, c, i, j: dus(a, dus(ds(a, [i], [3]), c, [j]), [i]), [array([1, 2, 3, 4, 5]), array([nan]), u32(4), u32(0)], "ffNff"),
    ("slice_then_scatter", lambda x, i, j, u: ds(x, [i], [2]).at[j].add(u), [TAIL, i32(3), i32(0), f32(1)], "fN"),
    ("slice_or_update", window_or_updated, [TAIL, i32(3), i32(0), array([1]), True], "fN"),
    ("slice_through_loop", window_from_loop, [array([1, 2, nan, nan]), i32(0), i32(3)], "f"),
    # Known rewrites on integers or bools, which later decide a float.
    ("integer_slices", lambda x, i, j: jnp.log(ds(ds(x, [i], [2]), [j], [1]).astype(f32)), [array([1, 2, 0, 0], i32), i32(0), i32(3)], "f"),
    ("integer_clamp", lambda lo, x, hi: jnp.log(jnp.maximum(lo, lax.clamp(lo, x, hi)).astype(f32)), [full(2, v, i32) for v in (1, 5, 0)], "f"),
    # A window over a padded axis of length 1 becomes a broadcast.
    ("window_drops_padding", pooled(0, "VALID"), [full((2, 1), -inf)], "f"),
    # The initial value is dropped.
    ("init_stacked_max", lambda a, b: lax.reduce(jnp.stack([a, b]), f32(0), lax.max, [0]), [full(2, -inf), full(2, -inf)], "f"),
    ("init_one_per_shard", lambda x, i: lax.reduce(x, i, lax.add, [0]), [sharded([1, 1]), f32(nan)], "N"),
    ("init_symbolic_length", AnyLength(lambda x, i: lax.reduce(x, i, lax.add, [0])), [array([1]), f32(nan)], "N"),
    ("integer_quotient_of_bytes", lambda a, b: 1 / lax.div(a, b).max().astype(f32), [full(8192, v, np.int8) for v in (2, 3)], "+"),
    ("integer_is_never_nan", lambda x: x.astype(np.uint8).astype(f32).sum(0), [full((2, 4096), nan)], "f"),
    ("integer_wraps_in_bytes", lambda x: jnp.sqrt((-x).min().astype(f32)), [full(8192, -128, np.int8)], "N"),
    ("integer_wraps_after_a_max", lambda x: jnp.sqrt(jax.jit(lax.neg)(x.max(0)).astype(f32)), [full((2, 4096), -128, np.int8)], "N"),
    # The sign of a zero.
    ("zero_start_of_a_window_of_one", lambda x: 1 / lax.reduce_window(x, f32(0), lambda a, b: a + b - 0.0, [1], [1], "VALID"), [array([-0.0, -0.0])], "+"),
    ("zero_start_of_a_negated_sum", lambda x, s: 1 / sum_of_negated(x, s), [array([1, -1]), f32(-0.0)], "+"),
    ("zero_start_of_a_large_sum", lambda x, s: 1 / lax.reduce(x, s, lax.add, [0]), [full((4, 2048), -0.0), f32(-0.0)], "-"),
    ("zero_start_of_a_sharded_sum", lambda x, s: 1 / lax.reduce(x, s, lax.add, [0]), [sharded([-0.0] * 4), f32(-0.0)], "-"),
    ("zero_start_of_a_longer_body", lambda x: 1 / lax.reduce(x, f32(0), lambda a, b: a + b + -0.0, [0]), [array([[-0.0, -0.0]])], "+"),
    ("zero_start_of_a_large_longer_body", lambda x, s: 1 / lax.reduce(x, s, lambda a, b: a + b - 0.0, [0]), [full((2, 32768), -0.0), f32(-0.0)], "-"),
    ("zero_less_a_product_that_underflows", lambda x: 1 / (0 - x * x), [full(2, 1e-30)], "+"),
    ("zero_max_beside_argmax", lambda x: (1 / x.max(), x.argmax()), [array([0.0, -0.0])], "+"),
    ("zero_sharded_index", lambda x: 1 / x[0], [sharded([-0.0, 1, 1, 1])], "-"),
    ("zero_sharded_row_sorted", lambda x: 1 / jnp.sort(x[:1], axis=0), [sharded(np.full((4, 4), -0.0))], "-"),
    ("zero_sharded_complex_index", lambda z: 1 / z[0].imag, [sharded_complex(1, -0.0)], "-"),
    ("zero_sharded_complex_gather", lambda z, i: 1 / z[i].imag, [sharded_complex(1, -0.0), array([0, 3], i32)], "-"),
    ("zero_iota_by_negation", lambda x: x / -jnp.array(array([0, -1, -2])), [full(3, 1)], "-ff"),
    ("zero_top_k", lambda x, v: v[lax.top_k(x + 0.0, 1)[1]], [array([-0.0, 0.0]), array([1, nan])], "f"),
    ("zero_in_scatter_body", lambda x, i: 1 / x.at[i].apply(lambda v: v + 0.0), [array([-0.0, 1, 1]), array([0], i32)], "+ff"),
    ("zero_complex_log", lambda a, b: jnp.sqrt(jnp.log(lax.complex(a, b + 0.0)).imag), [full(2, -1), full(2, -0.0)], "f"),
    ("zero_start_through_call", lambda x: 1 / jax.jit(sum_of_negated)(x, f32(0)), [array([1, -1])], "+"),
    # YNNPACK simplifies what it fuses with a large sum.
    ("library_sum_starts_from_scalar", lambda x, s: jnp.log(x.sum(0) + s), [array([[1e30], [-1e30]]).repeat(32768, 1), f32(1)], "f"),
    ("library_sum_less_a_constant", lambda x: jnp.log(x.sum(0) - -1.0), [array([[1e30], [-1e30]]).repeat(32768, 1)], "f"),
    ("library_epsilon_under_a_root", lambda x: lax.rsqrt(1 - x + 1e-10).sum(), [full(8192, 1)], "f"),
    ("library_epsilon_after_cos", lambda x: jnp.log(1 - jnp.cos(x) + 1e-10).sum(), [full(8192, 0)], "f"),
    ("library_skips_a_rounding", lambda x: jnp.log1p(x.sum(0).astype(bf16).astype(f32)), [array([[1], [-2.001]]).repeat(32768, 1)], "-"),
    ("library_distributes", lambda x: jnp.sqrt((x - 1e30) * 1e10).sum(), [full(8192, 1e30)], "f"),
    ("library_factors_before_log", lambda x: jnp.log(x * 1e10 * 1e-10).sum(), [full(8192, 1e30)], "+"),
    ("library_factors_after_exp", lambda x: (jnp.exp(x) * 1e30 * 1e-30).sum(), [full(8192, 50)], "+"),
    # A value turns out to be a constant or a broadcast.
    ("constant_read_back", lambda x, y: 1 / (x / y.at[2:6].set(41)[2:6] - 1), [full(4, 41), full(8, 1)], "+"),
    ("constant_zero_read_back", lambda x, y: 1 / (x + y.at[2:6].set(0)[2:6]), [full(4, -0.0), full(8, 1)], "+"),
    ("constant_sliced_whole", lambda x, i: 1 / (x / ds(jnp.array(TABLE), [i], [4]) - 1), [TABLE, i32(0)], "+"),
    ("constant_gathered_whole", jax.vmap(lambda x, i: 1 / (x / ds(jnp.array(TABLE), [i], [4]) - 1)), [np.stack([TABLE] * 2), array([0, 0], i32)], "+"),
    ("constant_left_by_a_pad", lambda x, y: 1 / (x / lax.pad(y, f32(41), [(4, -8, 0)]) - 1), [full(4, 41), full(8, 1)], "+"),
    ("constant_summed_to_one", per_device(lambda x: jnp.log(lax.rsqrt(x) * lax.psum(jnp.full(2, 0.5), "d"))), [full(4, -0.0)], "N"),
    ("broadcast_padded", lambda x, s: 1 / (x / lax.pad(jnp.broadcast_to(s[0], (2, 4)), s[1], [(1, 1, 0), (0, 0, 0)]) - 1), [full((4, 4), 41), full(2, 41)], "+"),
    ("constant_as_a_difference", lambda x, i: 1 / (x / ((i + 41) - i).astype(f32) - 1), [full(4, 41), full(4, 5, i32)], "+"),
    ("constant_column_of_a_pad", lambda x, y, i: 1 / (x / ds(jnp.pad(y, [(0, 0), (0, 1)], constant_values=41), (i, 4), (4, 1)) - 1), [full((4, 1), 41), full((4, 4), 1), i32(0)], "+"),
    ("constant_column_gathered", jax.vmap(lambda x, y, i: 1 / (x / ds(jnp.pad(y, [(0, 0), (0, 1)], constant_values=41), (i, 4), (4, 1)) - 1)), [full((1, 4, 1), 41), full((1, 4, 4), 1), array([0], i32)], "+"),
    ("broadcast_by_a_gather", lambda x, y, i: 1 / (x / y[i] - 1), [np.stack([TABLE] * 2), TABLE[None], array([0, 0], i32)], "+"),
    # A symbolic length turns out to be 1, or large.
    ("symbolic_max_pool", AnyLength(lambda x, s: lax.reduce_window(x, -inf, lax.max, [2], [2], "SAME")[-1]), [array([1] * 8191 + [nan]), f32(0)], "N"),
    ("symbolic_window_of_min", AnyLength(lambda x, s: lax.reduce_window(x, inf, lax.min, x.shape, [1], "VALID")), [array([1] * 8191 + [nan]), f32(0)], "N"),
    ("symbolic_cumsum", AnyLength(lambda x, s: 1 / jnp.cumsum(x)), [array([-0.0]), f32(0)], "+"),
    ("symbolic_start_of_a_custom_body", AnyLength(lambda x, s: lax.reduce(x, s, jnp.logaddexp, [0])), [array([1]), f32(nan)], "N"),
    ("symbolic_scatter_body", AnyLength(lambda x, s: 1 / (x + 0.0).at[jnp.zeros(1, int)].apply(lambda v: -v + 0.0)), [array([0.0]), f32(0)], "+"),
    ("symbolic_sum_of_nothing", AnyLength(lambda x, s: 1 / (x + x[1:].sum())), [array([-0.0]), f32(0)], "+"),
    # A compiler follows a float through its bits.
    ("bits_sign_flipped", lambda a, s: 1 / (((a * a).view(u32) ^ u32(1 << 31)).view(f32) + s), TENTHS, "+"),
    ("bits_converted", lambda a, s: 1 / ((a * a).view(i32).astype(u32).view(f32) - s), TENTHS, "+"),
    ("bits_add_undone", lambda a, s: 1 / (((a * a).view(i32) + 1 - 1).view(f32) - s), TENTHS, "+"),
    ("bits_of_a_mask_widened", lambda p, x: p.astype(f16).view(np.uint16).astype(u32).astype(np.uint16).view(f16) * x, [full(4, 0, bool), full(4, inf, f16)], "N"),
    # Others.
    ("epsilon_after_pooling_gradient", lambda x, g: jnp.log(pooling_gradient(x, g) + 1e-10)[1], [array([1, 2, 1]), array([1, -1])], "f"),
    ("iota_reshaped_f16", lambda x: (x + lax.iota(f16, 140000).reshape(2, 70000))[0, :3], [full((2, 70000), 0, f16)], "f"),
    ("conv_of_constants", conv_of_constants, [f32(0)], "N"),
    # Relatives of the above.
    ("complement_plus_one", lambda z, n: (n.astype(f32) + 1) * z, [full(16, inf), full(16, 0, np.int8)], "+"),
    ("complement_minus_one", lambda z, n: (n.astype(f32) - 1) * z, [full(16, inf), full(16, 0, np.int8)], "-"),
    ("complement_select", lambda z, m: z * (1 - jnp.where(m > 0, 0.5, 0).astype(z.dtype)), [full(16, inf), full(16, 0)], "+"),
    ("complement_in_scan", lambda v, done: lax.scan(lambda c, d: ((1 - d.astype(f32)) * c,) * 2, v, done)[1], [f32(inf), full(3, 0, bool)], "+"),
    ("unknown_exp2_overflow", lambda a: jnp.exp2(a).astype(f32), [full(2, 17, f16)], "+"),
    ("collective_segment_min", lambda u, i: jax.ops.segment_min(u, i, 2), [sharded([1, 1, 1, nan], bf16), IDS], "Nf"),
    ("collective_f8_sharded_min", jnp.min, [sharded([1, 1, 1, nan], f8)], "N"),
    ("collective_custom_body", lambda x: jnp.log(lax.reduce(x, f32(0), jnp.hypot, [0]) - 1.5), [sharded([1, 1, 1, 1])], "f"),
    ("collective_max_beside_an_unused_sum", lambda x: lax.reduce((x, x), (-inf, 0.0), lambda a, b: (lax.max(a[0], b[0]), a[1] + b[1]), [1])[0], [sharded(np.full((2, 8192), nan))], "N"),
    ("collective_longer_body", lambda x: lax.reduce(x, f32(inf), lambda a, b: lax.min(a, b) * 1, [0]), [sharded([1, 1, 1, nan])], "N"),
    ("collective_body_with_converts", lambda x: lax.reduce(x, f16(1), lambda a, b: (a * b).astype(f32).astype(f16), [0]), [sharded([1, 2, 3, 4], f16)], "f"),
    ("scatter_of_one_sharded_row", lambda a, i, u: lax.scatter_add(a, i, lax.slice(u, (0, 0), (1, 16), (2, 1)), lax.ScatterDimensionNumbers((1,), (0,), (0,))), [full((1, 16), 1), array([[2]], i32), sharded(np.full((2, 16), nan))], "f"),
    ("scatter_into_uneven_shards", lambda a, i, u: lax.with_sharding_constraint(a, NamedSharding(MESH, SPLIT)).at[i].add(u), [full((3, 2), 1), array([0], i32), full((1, 2), nan)], "NNffff"),
    ("complex_to_the_one", lambda z: (z ** jnp.ones_like(z)).real, [np.full(2, complex(2, nan), np.complex64)], "N"),
    ("conv_that_widens_a_sharded_image", widening_conv, [sharded(np.ones((2, 6, 6)), bf16)], "f"),
    ("dot_rounds_to_its_algorithm", lambda a, b: 1 / (lax.dot(a, b, precision="BF16_BF16_F32") - 16), [full((16, 16), 1.001), full((16, 16), 1)], "+"),
    ("dot_of_vectors_rounds_to_its_algorithm", lambda a, b: lax.dot(a, b, precision="BF16_BF16_F32"), [full(2, 3.4e38), full(2, 1e-3)], "+"),
    ("conv_padding_in_cond", lambda x, k, p: lax.cond(p, same_conv, lambda x, k: x, x, k)[0, 0, 0], [*INFINITE_KERNEL, True], "N"),
    ("conv_padding_in_loop", lambda x, k, n: lax.fori_loop(0, n, lambda _, x: same_conv(x, k), x)[0, 0, 0], [*INFINITE_KERNEL, 1], "N"),
    ("conv_gradient_of_a_sharded_image", weight_gradient, [sharded([1] * 7 + [nan]), full(2, 1), sharded([1] * 8)], "fN"),
    ("conv_causal_on_a_sharded_image", causal_conv, [sharded([1, nan, 1, 1, 1, 1])], "fNNNff"),
    ("conv_dilated_across_shards", lambda x, k: lax.conv_general_dilated(x[None, None], k, [1], [(8, 0)], [2], [2]), [sharded([1] * 4 + [nan] * 4), full((1, 1, 8), 1)], "ffNfNfNfN"),
    ("conv_padded_on_uneven_shards", padded_pointwise_conv, [array([[[3, 3], [nan, 3], [1, 2]]]), full((2, 1, 2), 1)], "ffffNNff"),
    ("window_dilated_across_shards", lambda x: lax.reduce_window(x, 0.0, lax.add, [8], [1], [(8, 0)], [2], [2]), [sharded([1] * 4 + [nan] * 4)], "ffNfNfNfN"),
    ("pooling_gradient_across_shards", pooling_gradient, [sharded([1, 2, 3, 1, 1, 1]), array([1, inf, -inf, 1, 1])], "ffNfff"),
    ("slice_then_sharded", lambda x, i: lax.with_sharding_constraint(ds(x, [i], [2]), NamedSharding(MESH, SPLIT)), [TAIL, i32(9)], "fN"),
    ("slice_of_a_shard", slice_of_a_shard, [array([1, 2, nan, 4]), i32(2)], "f"),
    ("zero_one_term_dot_per_device", lambda x: 1 / per_device(lambda x: (jnp.sqrt(x) @ jnp.full((1, 2), 0.5)).max()[None])(x), [array([-0.0, -0.0])], "+"),
    ("zero_one_term_sum_f8", lambda x: 1 / lax.reduce(x, jnp.float8_e5m2(0), lax.add, [0]), [array([-0.0], jnp.float8_e5m2)], "+"),
    ("zero_iota_with_unit_axis", lambda x: x / jnp.array(array([[-0.0, 1, 2]])), [full((2, 3), 1)], "-ff-ff"),
    ("angle_of_the_origin_f8", lambda x: jnp.arctan2(x * x, x + x), [full(2, 0, f8)], "f"),
    ("zero_in_pooling_gradient", lambda x, g: 1 / jax.vjp(lambda x: lax.reduce_window(x, -inf, lax.max, [2], [2], "VALID"), x)[1](g)[0], [array([1, 2]), array([-0.0])], "+"),
    ("complex_over_one", lambda z: (z / jnp.ones_like(z)).real, [np.full(2, complex(2, nan), np.complex64)], "N"),
    ("complex_dot_with_one", lambda z: (z @ jnp.ones((1, 1), z.dtype)).real, [np.full((2, 1), complex(2, nan), np.complex64)], "N"),
    *((f"known_integer_{name}", lambda x, i, zero=zero: 1 / (x + zero(i).astype(f32)), [full(4, -0.0), full(4, 5, i32)], "+") for name, zero in KNOWN_ZEROS.items()),
    ("init_of_a_window_over_pieces", lambda x, i: lax.with_sharding_constraint(lax.reduce_window(x, i, lax.add, (2, 1), (1, 1), "VALID"), NamedSharding(MESH, PartitionSpec(None, "d"))), [sharded(np.ones((2, 16))), f32(nan)], "N"),
    *((f"invariant_state_{name}", lambda x, n, same=same: lax.fori_loop(0, n, lambda _, s: (same(*s), 1 / (x / s[0] - 1)), (jnp.full(4, 41.0), x))[1], [full(4, 41), 3], "+") for name, same in UNCHANGED.items()),
    ("init_large_max", lambda x, i: lax.reduce(x, i, lax.max, [0]), [full((1, 8192), 1), f32(nan)], "N"),
    ("init_integer_max", lambda x: 1 / lax.reduce(x, i32(0), lax.max, [0]).astype(f32), [array([-1], i32)], "+"),
]
# fmt: on


def is_right(jit, function, inputs, expected):
    compiled = function.compiled(jit) if isinstance(function, AnyLength) else jit(function)
    values = np.asarray(jax.tree.leaves(compiled(*inputs))[0]).astype(np.float64).ravel()
    got = "".join(np.select([np.isnan(values), values == inf, values == -inf], list("N+-"), "f"))
    return got == expected or set(got) == {expected}


@pytest.mark.parametrize(
    "passes", ["nan-preserving", "nan-preserving{version=any}", "nan-preserving{platform=any}"]
)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_the_class_is_kept(case, passes):
    assert is_right(partial(sanopt.jit, passes=passes), *case[1:])


def test_stock_xla_gets_most_of_them_wrong():
    sample = [case for case in CASES if case[0] != "collective_custom_body"]  # XLA refuses it.
    assert sum(not is_right(jax.jit, *case[1:]) for case in sample) > len(sample) / 2


LEADING_KEY = """
func.func @main(%x: tensor<4xf32>) -> tensor<1xf32> {
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %before = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 0, is_stable = true} : (tensor<4xf32>) -> tensor<4xf32>
  %first = stablehlo.slice %sorted [0:1] : (tensor<4xf32>) -> tensor<1xf32>
  %r = stablehlo.rsqrt %first : tensor<1xf32>
  return %r : tensor<1xf32>
}
"""


def test_a_stable_sort_keeps_the_order_of_two_zeros_before_a_slice():
    keys = [array([-0.0, 0.0, -1, -2])]
    assert xla.run(LEADING_KEY, keys)[0] == inf
    assert xla.run(sanopt.run_passes(LEADING_KEY, "nan-preserving"), keys)[0] == -inf


@pytest.mark.skipif(jax.__version_info__ >= (0, 11), reason="only Shardy is left")
@pytest.mark.parametrize("name", ["conv_gradient_of_a_sharded", "pooling_gradient_across"])
def test_windows_stay_whole_under_gspmd(name, request):
    (case,) = (each for each in CASES if each[0].startswith(name))
    request.addfinalizer(partial(jax.config.update, "jax_use_shardy_partitioner", True))
    jax.config.update("jax_use_shardy_partitioner", False)
    assert is_right(sanopt.jit, *case[1:])
    assert not is_right(jax.jit, *case[1:])


@pytest.mark.skipif(jax.__version_info__ >= (0, 11), reason="only Shardy is left")
@pytest.mark.parametrize("is_inside", [False, True])
def test_gspmd_is_given_no_constraint_inside_a_shard_map(is_inside, request):
    def add(a, i):
        return a.at[i].add(a)

    request.addfinalizer(partial(jax.config.update, "jax_use_shardy_partitioner", True))
    jax.config.update("jax_use_shardy_partitioner", False)
    fn = jax.jit(per_device(sanopt.jit(add))) if is_inside else sanopt.jit(per_device(add))
    assert fn(sharded([1, 2, 3, 4]), IDS).tolist() == [2, 4, 7, 7]
    without_inputs = per_device(lambda: add(jnp.ones(2), jnp.array([1, 1])))
    assert sanopt.jit(without_inputs)().tolist() == [1, 3, 1, 3]
    seen = []
    without_results = per_device(lambda a, i: jax.debug.callback(seen.extend, add(a, i)))
    sanopt.jit(without_results)(sharded([1, 2, 3, 4]), IDS)
    jax.effects_barrier()
    assert sorted(seen) == [2, 4, 7, 7]


@pytest.mark.parametrize("dtype", [f32, bf16])
def test_the_keys_of_a_top_k_keep_its_order_and_its_values(dtype):
    every_bf16 = np.random.default_rng(0).permutation(2**16).astype(np.uint16).view(bf16)
    is_flushed = np.isin(every_bf16.view(np.uint16) & 0x7FFF, [1, 2])
    x = every_bf16[~is_flushed].astype(dtype)
    top = partial(lax.top_k, k=len(x))
    guarded = sanopt.jit(top, passes="nan-preserving{platform=any}")
    assert "sanopt.keys" in guarded.lower(x).as_text()
    (values, indices), (expected, _) = guarded(x), jax.jit(top)(x)
    for found in values, x[indices]:
        np.testing.assert_array_equal(f32(found), f32(expected))
        np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))


def test_a_top_k_with_a_symbolic_k_is_guarded_and_runs():
    rows = jax.ShapeDtypeStruct((*export.symbolic_shape("k", constraints=["k <= 9"]), 2000), f32)
    top = sanopt.jit(lambda x: lax.top_k(x, x.shape[0]))
    exported = export.export(top, platforms=("cpu", "cuda"))(rows)
    assert "sanopt.keys" in exported.mlir_module()
    values, indices = exported.call(np.tile(np.arange(2000, dtype=f32), (2, 1)))
    assert values.tolist() == indices.tolist() == [[1999, 1998]] * 2


def test_a_cumulative_sum_stays_sharded():
    x = sharded(np.ones((64, 8)))
    assert sanopt.jit(partial(jnp.cumsum, axis=0))(x).sharding.is_equivalent_to(x.sharding, 2)


@pytest.mark.parametrize("dtype", [jnp.float8_e8m0fnu, jnp.float8_e4m3fnuz])
def test_a_sum_has_its_initial_value_in_a_format_with_no_negative_zero(dtype):
    pairs = sanopt.jit(lambda x, i: lax.reduce_window(x, i, lax.add, (2,), (1,), "VALID"))
    assert f32(pairs(full(3, 2, dtype), array(4, dtype))).tolist() == [8, 8]
    assert np.isnan(f32(pairs(full(3, 2, dtype), array(nan, dtype)))).all()


def test_a_symbolic_window_is_audited_and_guarded_once():
    pool = jax.jit(
        lambda x: lax.reduce_window(x, -inf, lax.max, [2], [2], "SAME") + jnp.cumsum(x)[0]
    )
    x = jax.ShapeDtypeStruct(export.symbolic_shape("n"), f32)
    text = export.export(pool)(x).mlir_module()
    assert "minmax" in {
        risk.family for each in sanopt.audit(pool, x).findings for risk in each.risks
    }
    once = sanopt.run_passes(text, "nan-preserving")
    assert once.count("@stablehlo.dynamic_reduce_window") == 2
    assert sanopt.run_passes(once, "nan-preserving") == once


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="older compilers abort on it")
def test_a_loop_that_is_unrolled_inside_a_scatter():
    def trips(x):
        return lax.fori_loop(0, 2, lambda _, s: ((s[1] > 0).astype(f32), s[0] * x), (x, -x))[1]

    case = (lambda x: x.at[jnp.arange(4)].apply(trips), [full(4, inf)], "N")
    assert is_right(sanopt.jit, *case)
    assert not is_right(jax.jit, *case)


def test_a_total_order_of_constants_tells_the_zeros_apart():
    module = """
    func.func @main() -> tensor<2xi1> {
      %a = stablehlo.constant dense<[-0.0, 0.0]> : tensor<2xf16>
      %b = stablehlo.constant dense<0.0> : tensor<2xf16>
      %r = stablehlo.compare EQ, %a, %b, TOTALORDER : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xi1>
      return %r : tensor<2xi1>
    }"""
    assert xla.run(sanopt.run_passes(module, "nan-preserving"))[0].tolist() == [False, True]


def test_a_nan_that_a_map_makes_of_its_constant_passes_through_exp():
    module = """
    func.func @main() -> tensor<2xf32> {
      %inf = stablehlo.constant dense<0x7F800000> : tensor<2xf32>
      %r = "stablehlo.map"(%inf) ({
      ^bb0(%x: tensor<f32>):
        %nan = stablehlo.divide %x, %x : tensor<f32>
        %e = stablehlo.exponential %nan : tensor<f32>
        stablehlo.return %e : tensor<f32>
      }) {dimensions = array<i64: 0>} : (tensor<2xf32>) -> tensor<2xf32>
      return %r : tensor<2xf32>
    }"""
    assert np.isnan(xla.run(sanopt.run_passes(module, "nan-preserving"))[0]).all()
