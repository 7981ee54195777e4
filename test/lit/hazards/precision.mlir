// RUN: sanopt --pass 'nan-preserving{only=excess_precision}' %s | FileCheck %s
// RUN: sanopt --pass 'nan-preserving{platform=cpu version=0.12.2}' %s | FileCheck %s --check-prefix=CPU

module attributes {mhlo.num_replicas = 1 : i32} {

// CHECK-LABEL: func.func @widened(
// CHECK: stablehlo.add
// CHECK: %[[FENCED:.*]] = stablehlo.bitcast_convert %{{.*}} {sanopt.guard = "bits_fence"}
// CHECK: stablehlo.convert %[[FENCED]]
func.func @widened(%a: tensor<4xbf16>, %b: tensor<4xbf16>) -> tensor<4xf32> {
  %0 = stablehlo.add %a, %b : tensor<4xbf16>
  %r = stablehlo.convert %0 : (tensor<4xbf16>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func.func @round_trip(
// CHECK: stablehlo.convert
// CHECK: %[[FENCED:.*]] = stablehlo.bitcast_convert %{{.*}} {sanopt.guard = "bits_fence"}
// CHECK: stablehlo.convert %[[FENCED]]
func.func @round_trip(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.convert %a : (tensor<4xf32>) -> tensor<4xbf16>
  %r = stablehlo.convert %0 : (tensor<4xbf16>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func.func @chain(
// CPU-LABEL: func.func @chain(
// CPU-NOT: stablehlo.{{select|reduce_precision}}
// CHECK: stablehlo.divide
// CHECK: %[[FENCED:.*]] = stablehlo.bitcast_convert %{{.*}} {sanopt.guard = "bits_fence"}
// CHECK: stablehlo.sine %[[FENCED]]
func.func @chain(%a: tensor<4xbf16>, %b: tensor<4xbf16>) -> tensor<4xbf16> {
  %0 = stablehlo.divide %a, %b : tensor<4xbf16>
  %r = stablehlo.sine %0 : tensor<4xbf16>
  return %r : tensor<4xbf16>
}

// CHECK-LABEL: func.func @an_argument_stays(
// CHECK-NOT: stablehlo.select
// CHECK: return
func.func @an_argument_stays(%a: tensor<4xbf16>) -> tensor<4xf32> {
  %r = stablehlo.convert %a : (tensor<4xbf16>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func.func @after_a_large_sum(
// CPU-LABEL: func.func @after_a_large_sum(
// CPU: %[[V:.*]] = stablehlo.convert {{.*}} -> tensor<4096xbf16>
// CPU-NEXT: %[[ROUNDED:.*]] = stablehlo.reduce_precision %[[V]], format = e8m7
// CPU-NEXT: %[[LOG:.*]] = stablehlo.log %[[ROUNDED]]
// CPU-NEXT: stablehlo.sine %[[LOG]]
func.func @after_a_large_sum(%a: tensor<2x4096xf32>, %start: tensor<f32>) -> tensor<4096xbf16> {
  %0 = stablehlo.reduce(%a init: %start) applies stablehlo.add across dimensions = [0] : (tensor<2x4096xf32>, tensor<f32>) -> tensor<4096xf32>
  %1 = stablehlo.convert %0 : (tensor<4096xf32>) -> tensor<4096xbf16>
  %2 = stablehlo.log %1 : tensor<4096xbf16>
  %r = stablehlo.sine %2 : tensor<4096xbf16>
  return %r : tensor<4096xbf16>
}

// CHECK-LABEL: func.func @into_a_wider_dot(
// CPU-LABEL: func.func @into_a_wider_dot(
// CPU: %[[ROUNDED:.*]] = stablehlo.reduce_precision
// CPU-NEXT: stablehlo.dot_general %[[ROUNDED]]
func.func @into_a_wider_dot(%a: tensor<4x4xbf16>) -> tensor<4x4xf32> {
  %0 = stablehlo.add %a, %a : tensor<4x4xbf16>
  %r = stablehlo.dot_general %0, %a, contracting_dims = [1] x [0] : (tensor<4x4xbf16>, tensor<4x4xbf16>) -> tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}

// CHECK-LABEL: func.func @a_narrow_algorithm(
// CHECK-COUNT-2: stablehlo.convert %arg0 : (tensor<4xf32>) -> tensor<4xbf16>
// CHECK: stablehlo.dot_general {{.*}} = [0] x [0] : (tensor<4xf32>, tensor<4xf32>)
func.func @a_narrow_algorithm(%a: tensor<4xf32>) -> tensor<f32> {
  %r = stablehlo.dot_general %a, %a, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
  return %r : tensor<f32>
}

// CHECK-LABEL: func.func @a_scaled_fp8_matmul_stays(
// CHECK-NOT: stablehlo.select
// CHECK: return
func.func @a_scaled_fp8_matmul_stays(%a: tensor<4x4xf8E4M3FN>, %scale: tensor<bf16>) -> tensor<4x4xbf16> {
  %0 = stablehlo.convert %a : (tensor<4x4xf8E4M3FN>) -> tensor<4x4xbf16>
  %1 = stablehlo.broadcast_in_dim %scale, dims = [] : (tensor<bf16>) -> tensor<4x4xbf16>
  %2 = stablehlo.multiply %0, %1 : tensor<4x4xbf16>
  %r = stablehlo.dot_general %2, %2, contracting_dims = [1] x [0] : (tensor<4x4xbf16>, tensor<4x4xbf16>) -> tensor<4x4xbf16>
  return %r : tensor<4x4xbf16>
}

}
