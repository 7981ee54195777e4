// RUN: sanopt --pass 'nan-preserving{only=scatter_regroup}' %s | FileCheck %s

#rows = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>

module attributes {mhlo.num_partitions = 2 : i32} {
  sdy.mesh @mesh = <["d"=2]>

  // CHECK-LABEL: func.func @a_sum(
  // CHECK: %[[INDICES:.*]] = sdy.sharding_constraint %arg1 <mesh<[]>, [{}, {?}]>
  // CHECK: %[[UPDATES:.*]] = sdy.sharding_constraint %arg2 <mesh<[]>, [{}, {?}]>
  // CHECK: "stablehlo.scatter"(%arg0, %[[INDICES]], %[[UPDATES]])
  func.func @a_sum(%a: tensor<4x8xf32>, %i: tensor<6x1xi32>, %u: tensor<6x8xf32>) -> tensor<4x8xf32> {
    %r = "stablehlo.scatter"(%a, %i, %u) ({
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      %both = stablehlo.add %old, %new : tensor<f32>
      stablehlo.return %both : tensor<f32>
    }) {scatter_dimension_numbers = #rows} : (tensor<4x8xf32>, tensor<6x1xi32>, tensor<6x8xf32>) -> tensor<4x8xf32>
    return %r : tensor<4x8xf32>
  }

  // CHECK-LABEL: func.func @an_even_max_stays(
  // CHECK-NOT: sdy.sharding_constraint
  // CHECK: return
  func.func @an_even_max_stays(%a: tensor<4x8xf32>, %i: tensor<6x1xi32>, %u: tensor<6x8xf32>) -> tensor<4x8xf32> {
    %r = "stablehlo.scatter"(%a, %i, %u) ({
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      %both = stablehlo.maximum %old, %new : tensor<f32>
      stablehlo.return %both : tensor<f32>
    }) {scatter_dimension_numbers = #rows} : (tensor<4x8xf32>, tensor<6x1xi32>, tensor<6x8xf32>) -> tensor<4x8xf32>
    return %r : tensor<4x8xf32>
  }

  // CHECK-LABEL: func.func @a_very_large_sum_stays(
  // CHECK-NOT: sdy.sharding_constraint
  // CHECK: return
  func.func @a_very_large_sum_stays(%a: tensor<4x8xf32>, %i: tensor<262144x1xi32>, %u: tensor<262144x8xf32>) -> tensor<4x8xf32> {
    %r = "stablehlo.scatter"(%a, %i, %u) ({
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      %both = stablehlo.add %old, %new : tensor<f32>
      stablehlo.return %both : tensor<f32>
    }) {scatter_dimension_numbers = #rows} : (tensor<4x8xf32>, tensor<262144x1xi32>, tensor<262144x8xf32>) -> tensor<4x8xf32>
    return %r : tensor<4x8xf32>
  }
}
