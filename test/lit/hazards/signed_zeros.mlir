// RUN: sanopt --pass 'nan-preserving{only=zero_to_inf}' %s | FileCheck %s

// CHECK-LABEL: func.func @added_zero(
// CHECK: %[[NEVER:.*]] = stablehlo.compare {{ *}}EQ
// CHECK: %[[HIDDEN:.*]] = stablehlo.select %[[NEVER]]
// CHECK: stablehlo.add %arg0, %[[HIDDEN]]
func.func @added_zero(%a: tensor<4xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<4xf32>
  %0 = stablehlo.add %a, %zero : tensor<4xf32>
  %r = stablehlo.rsqrt %0 : tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func.func @sum(
// CHECK: %[[SUM:.*]] = stablehlo.reduce
// CHECK: %[[NONZERO:.*]] = stablehlo.compare {{ *}}NE, %[[SUM]]
// CHECK: %[[SIGNED:.*]] = stablehlo.select %[[NONZERO]], %[[SUM]]
// CHECK: stablehlo.rsqrt %[[SIGNED]]
func.func @sum(%a: tensor<4xf32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%a init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  %r = stablehlo.rsqrt %0 : tensor<f32>
  return %r : tensor<f32>
}

// CHECK-LABEL: func.func @count_from_negative_zero(
// CHECK: dense<[0.000000e+00, -1.000000e+00, -2.000000e+00, -3.000000e+00]>
// CHECK-NEXT: stablehlo.optimization_barrier
// CHECK-NEXT: stablehlo.bitcast_convert
// CHECK-NEXT: %[[SIGN:.*]] = stablehlo.constant dense<-2147483648>
// CHECK-NEXT: stablehlo.xor %{{.*}}, %[[SIGN]]
func.func @count_from_negative_zero(%a: tensor<4xf32>) -> tensor<4xf32> {
  %c = stablehlo.constant dense<[-0.0, 1.0, 2.0, 3.0]> : tensor<4xf32>
  %r = stablehlo.divide %a, %c : tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func.func @unread_sign_stays(
// CHECK-NOT: stablehlo.select
// CHECK: return
func.func @unread_sign_stays(%a: tensor<4xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<4xf32>
  %0 = stablehlo.add %a, %zero : tensor<4xf32>
  %1 = stablehlo.exponential %0 : tensor<4xf32>
  %r = stablehlo.rsqrt %1 : tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func.func @never_negative_zero_stays(
// CHECK-NOT: stablehlo.select
// CHECK: return
func.func @never_negative_zero_stays(%a: tensor<4xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<4xf32>
  %0 = stablehlo.abs %a : tensor<4xf32>
  %1 = stablehlo.add %0, %zero : tensor<4xf32>
  %r = stablehlo.rsqrt %1 : tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func.func @max_of_constant_zeros(
// CHECK: %[[NEVER:.*]] = stablehlo.compare {{ *}}EQ
// CHECK: %[[HIDDEN:.*]] = stablehlo.select %[[NEVER]]
// CHECK: stablehlo.maximum %[[HIDDEN]]
func.func @max_of_constant_zeros() -> tensor<4xf32> {
  %negative = stablehlo.constant dense<-0.0> : tensor<4xf32>
  %positive = stablehlo.constant dense<0.0> : tensor<4xf32>
  %0 = stablehlo.maximum %negative, %positive : tensor<4xf32>
  %r = stablehlo.rsqrt %0 : tensor<4xf32>
  return %r : tensor<4xf32>
}
