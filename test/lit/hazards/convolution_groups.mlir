// RUN: sanopt --pass 'nan-preserving{only=conv_groups}' %s | FileCheck %s

// CHECK-LABEL: func.func @feature_groups_in_f64(
// CHECK: %[[VALUES:.*]] = stablehlo.convolution({{.*}} -> tensor<2x4x6xf64>
// CHECK: stablehlo.convolution({{.*}} -> tensor<2x4x6xf32>
// CHECK: stablehlo.select %{{.*}}, %[[VALUES]]
func.func @feature_groups_in_f64(%x: tensor<2x4x8xf64>, %k: tensor<4x1x3xf64>) -> tensor<2x4x6xf64> {
  %r = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 4 : i64} : (tensor<2x4x8xf64>, tensor<4x1x3xf64>) -> tensor<2x4x6xf64>
  return %r : tensor<2x4x6xf64>
}

// CHECK-LABEL: func.func @feature_groups_in_bf16(
// CHECK: %[[WIDE:.*]] = stablehlo.convolution({{.*}} -> tensor<2x4x6xf32>
// CHECK-NEXT: stablehlo.convert %[[WIDE]] : (tensor<2x4x6xf32>) -> tensor<2x4x6xbf16>
func.func @feature_groups_in_bf16(%x: tensor<2x4x8xbf16>, %k: tensor<4x1x3xbf16>) -> tensor<2x4x6xbf16> {
  %r = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 4 : i64} : (tensor<2x4x8xbf16>, tensor<4x1x3xbf16>) -> tensor<2x4x6xbf16>
  return %r : tensor<2x4x6xbf16>
}

// CHECK-LABEL: func.func @batch_groups(
// CHECK: stablehlo.convolution({{.*}}batch_group_count = 1 : i64, feature_group_count = 2 : i64{{.*}} : (tensor<3x4x8xf32>
func.func @batch_groups(%x: tensor<6x2x8xf32>, %k: tensor<4x2x3xf32>) -> tensor<3x4x6xf32> {
  %r = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {}
    {batch_group_count = 2 : i64, feature_group_count = 1 : i64} : (tensor<6x2x8xf32>, tensor<4x2x3xf32>) -> tensor<3x4x6xf32>
  return %r : tensor<3x4x6xf32>
}

// CHECK-LABEL: func.func @feature_groups_in_f32_stay(
// CHECK-NOT: stablehlo.select
// CHECK: return
func.func @feature_groups_in_f32_stay(%x: tensor<2x4x8xf32>, %k: tensor<4x1x3xf32>) -> tensor<2x4x6xf32> {
  %r = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 4 : i64} : (tensor<2x4x8xf32>, tensor<4x1x3xf32>) -> tensor<2x4x6xf32>
  return %r : tensor<2x4x6xf32>
}
