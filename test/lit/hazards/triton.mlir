// RUN: sanopt --pass 'nan-preserving{platform=gpu version=0.11.2}' %s | FileCheck %s

// CHECK-LABEL: func.func @quantised(
// CHECK: %[[BITS:.*]] = stablehlo.bitcast_convert {{.*}} -> tensor<4xi8>
// CHECK: stablehlo.constant dense<4.640000e+02>
// CHECK: stablehlo.select %{{.*}}, %{{.*}}, %[[BITS]]
func.func @quantised(%a: tensor<4xf32>) -> tensor<4xf8E4M3FN> {
  %r = stablehlo.convert %a : (tensor<4xf32>) -> tensor<4xf8E4M3FN>
  return %r : tensor<4xf8E4M3FN>
}

// CHECK-LABEL: func.func @a_clamped_value_stays(
// CHECK-NOT: stablehlo.bitcast_convert
// CHECK: return
func.func @a_clamped_value_stays(%a: tensor<4xf32>) -> tensor<4xf8E4M3FN> {
  %low = stablehlo.constant dense<-448.0> : tensor<4xf32>
  %high = stablehlo.constant dense<448.0> : tensor<4xf32>
  %0 = stablehlo.clamp %low, %a, %high : tensor<4xf32>
  %r = stablehlo.convert %0 : (tensor<4xf32>) -> tensor<4xf8E4M3FN>
  return %r : tensor<4xf8E4M3FN>
}

// CHECK-LABEL: func.func @bounds_that_are_doubled_on_the_way(
// CHECK: sanopt.overflow_kept
func.func @bounds_that_are_doubled_on_the_way(%a: tensor<f32>) -> (tensor<f8E4M3FN>, tensor<f32>) {
  %low = stablehlo.constant dense<-448.0> : tensor<f32>
  %high = stablehlo.constant dense<448.0> : tensor<f32>
  %tight = call @clip(%a, %low, %high) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  %loose = call @clip_to_twice(%a, %low, %high) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  %r = stablehlo.convert %loose : (tensor<f32>) -> tensor<f8E4M3FN>
  return %r, %tight : tensor<f8E4M3FN>, tensor<f32>
}
// CHECK-LABEL: func.func private @clip_to_twice(
func.func private @clip_to_twice(%a: tensor<f32>, %low: tensor<f32>, %high: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.add %low, %low : tensor<f32>
  %1 = stablehlo.add %high, %high : tensor<f32>
  %r = call @clip(%a, %0, %1) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}
func.func private @clip(%a: tensor<f32>, %low: tensor<f32>, %high: tensor<f32>) -> tensor<f32> {
  %r = stablehlo.clamp %low, %a, %high : tensor<f32>
  return %r : tensor<f32>
}

// CHECK-LABEL: func.func @after_a_short_dot(
// CHECK: stablehlo.dot_general
// CHECK: %[[FENCED:.*]] = stablehlo.select
// CHECK: stablehlo.add %[[FENCED]], %arg1
func.func @after_a_short_dot(%a: tensor<8x16xf32>, %c: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = stablehlo.dot_general %a, %a, contracting_dims = [1] x [1] : (tensor<8x16xf32>, tensor<8x16xf32>) -> tensor<8x8xf32>
  %r = stablehlo.add %0, %c : tensor<8x8xf32>
  return %r : tensor<8x8xf32>
}

// CHECK-LABEL: func.func @a_long_dot_stays(
// CHECK-NOT: stablehlo.select
// CHECK: return
func.func @a_long_dot_stays(%a: tensor<8x4096xf32>, %c: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = stablehlo.dot_general %a, %a, contracting_dims = [1] x [1] : (tensor<8x4096xf32>, tensor<8x4096xf32>) -> tensor<8x8xf32>
  %r = stablehlo.add %0, %c : tensor<8x8xf32>
  return %r : tensor<8x8xf32>
}

// CHECK-LABEL: func.func @negated(
// CHECK: %[[SIGN:.*]] = stablehlo.constant dense<-2147483648>
// CHECK: stablehlo.xor %{{.*}}, %[[SIGN]]
func.func @negated(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.negate %a : tensor<4xf32>
  %r = stablehlo.rsqrt %0 : tensor<4xf32>
  return %r : tensor<4xf32>
}
