// RUN: sanopt --pass 'nan-preserving{only=conv_groups platform=gpu version=0.11.2}' %s | FileCheck %s
// RUN: sanopt --pass 'nan-preserving{only=conv_groups platform=gpu version=0.12.2}' %s | FileCheck %s --check-prefix=MENDED

// MENDED-NOT: sharding_constraint

module attributes {mhlo.num_partitions = 4 : i32} {
  sdy.mesh @mesh = <["d"=4]>

  // CHECK-LABEL: func.func @feature_groups(
  // CHECK: %[[IMAGE:.*]] = sdy.sharding_constraint %arg0 <mesh<[]>, [{?}, {}, {?}]>
  // CHECK: %[[KERNEL:.*]] = sdy.sharding_constraint %arg1 <mesh<[]>, [{}, {}, {?}]>
  // CHECK: %[[RESULT:.*]] = stablehlo.convolution(%[[IMAGE]], %[[KERNEL]])
  // CHECK: sdy.sharding_constraint %[[RESULT]] <mesh<[]>, [{?}, {}, {?}]>
  func.func @feature_groups(%x: tensor<1x4x8xf32>, %k: tensor<4x2x1xf32>) -> tensor<1x4x8xf32> {
    %r = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x4x8xf32>, tensor<4x2x1xf32>) -> tensor<1x4x8xf32>
    return %r : tensor<1x4x8xf32>
  }

  // CHECK-LABEL: func.func @fewer_batch_groups_than_devices(
  // CHECK: %[[KERNEL:.*]] = sdy.sharding_constraint %arg1 <mesh<[]>, [{}, {?}, {?}]>
  // CHECK: stablehlo.convolution(%arg0, %[[KERNEL]])
  func.func @fewer_batch_groups_than_devices(%x: tensor<4x1x8xf32>, %k: tensor<4x1x1xf32>) -> tensor<2x4x8xf32> {
    %r = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {} {batch_group_count = 2 : i64, feature_group_count = 1 : i64} : (tensor<4x1x8xf32>, tensor<4x1x1xf32>) -> tensor<2x4x8xf32>
    return %r : tensor<2x4x8xf32>
  }

  // CHECK-LABEL: func.func @a_batch_group_for_each_device_stays(
  // CHECK-NEXT: stablehlo.convolution(%arg0, %arg1)
  func.func @a_batch_group_for_each_device_stays(%x: tensor<4x1x8xf32>, %k: tensor<4x1x1xf32>) -> tensor<1x4x8xf32> {
    %r = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {} {batch_group_count = 4 : i64, feature_group_count = 1 : i64} : (tensor<4x1x8xf32>, tensor<4x1x1xf32>) -> tensor<1x4x8xf32>
    return %r : tensor<1x4x8xf32>
  }
}
