"""What we rely on inside XLA: its stages, and its thresholds. Paths are those in openxla/xla.

All of it was measured on jaxlib 0.10.2, 0.11.2 and 0.12.2.
"""

from enum import StrEnum


class Stage(StrEnum):
    """The part of the compiler that makes a rewrite."""

    SIMPLIFIER = "algebraic simplifier"  # xla/hlo/transforms/simplifiers/algebraic_simplifier.cc
    CONSTANT_FOLDING = "constant folding"  # xla/hlo/evaluator/hlo_evaluator.cc
    NORMALIZATION = "float normalization"  # xla/hlo/transforms/simplifiers/float_normalization.cc
    EXPANDERS = "op expansion"  # xla/hlo/transforms/expanders/, xla/service/batchnorm_expander.cc
    COLLECTIVES = "collectives"  # xla/service/spmd/, and the library that the runtime calls
    YNNPACK = "YNNPACK fusion"  # xla/backends/cpu/transforms/library_rewriter.cc
    GEMM = "cuBLASLt rewriter"  # xla/backends/gpu/transforms/gemm_rewriter.cc
    TOP_K = "top-k specializer"  # xla/backends/gpu/transforms/topk_specializer.cc
    CODEGEN = "code generation"  # xla/codegen/, and LLVM
    CONVERTER = "converter"  # Not XLA: the passes of IREE, LiteRT or Core ML.
    KERNEL = "kernel"  # Not XLA: one op of LiteRT that is wrong alone.


# XLA:CPU hands a reduction, and the elementwise ops next to it, to the library YNNPACK once a
# tensor has this many elements. xla/backends/cpu/ynn_support.cc
YNN_MIN_ELEMENTS = 4096
YNN_FLOATS = ("bf16", "f32", "f64")

# The most bytes that a tile of Triton's matmul takes from one row of an operand: what an H100's
# shared memory holds for the least output tile. xla/service/gpu/autotuning/dot_search_space.cc
TRITON_ROW_BYTES = 8192

# XLA:GPU has a top-k kernel of its own for rows this long, of these types.
# xla/backends/gpu/transforms/topk_specializer.cc
TOP_K_KERNEL_MIN_ROW = 1024
TOP_K_KERNEL_FLOATS = ("bf16", "f32")

# XLA:CPU compiles a loop that touches fewer bytes than this as one function, in which LLVM may fuse
# ops of different trips. We count elements, which errs on the safe side.
# xla_cpu_small_while_loop_byte_threshold, in xla/service/cpu/cpu_options.cc
SMALL_LOOP_BYTES = 1024

# XLA:CPU hands a convolution to Eigen or YNNPACK only within these bounds. Its own loop takes the
# rest. The size is measured.
# xla/service/cpu/ir_emission_utils.cc, and xla/backends/cpu/ynn_support.cc
CONV_LIBRARY_MIN_ELEMENTS = 16
CONV_LIBRARY_MAX_SPATIAL_RANK = 3
CONV_LIBRARY_FLOATS = ("f16", "bf16", "f32")
