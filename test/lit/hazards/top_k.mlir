// RUN: sanopt --pass 'nan-preserving{platform=gpu version=0.11.2}' %s | FileCheck %s
// RUN: sanopt --pass 'nan-preserving{platform=gpu version=0.12.2}' %s | FileCheck %s --check-prefix=MENDED

// MENDED-NOT: sanopt.keys
// MENDED-NOT: sanopt.walled

// CHECK-LABEL: func.func @long_rows(
// CHECK: %[[KEYS:.*]] = stablehlo.bitcast_convert %{{.*}} {sanopt.keys = true} : (tensor<2x1024xi32>) -> tensor<2x1024xf32>
// CHECK: chlo.top_k(%[[KEYS]], k = 2)
func.func @long_rows(%x: tensor<2x1024xf32>) -> (tensor<2x2xf32>, tensor<2x2xi32>) {
  %values, %indices = chlo.top_k(%x, k = 2) : tensor<2x1024xf32> -> (tensor<2x2xf32>, tensor<2x2xi32>)
  return %values, %indices : tensor<2x2xf32>, tensor<2x2xi32>
}

// CHECK-LABEL: func.func @short_rows_stay(
// CHECK-NEXT: chlo.top_k(%arg0, k = 2) :
func.func @short_rows_stay(%x: tensor<2x64xf32>) -> tensor<2x2xf32> {
  %values, %indices = chlo.top_k(%x, k = 2) : tensor<2x64xf32> -> (tensor<2x2xf32>, tensor<2x2xi32>)
  return %values : tensor<2x2xf32>
}

// CHECK-LABEL: func.func @a_sort_and_a_slice(
// CHECK: {sanopt.walled = true}
func.func @a_sort_and_a_slice(%x: tensor<1024xf32>) -> tensor<2xf32> {
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %before = stablehlo.compare GT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 0, is_stable = true} : (tensor<1024xf32>) -> tensor<1024xf32>
  %r = stablehlo.slice %sorted [0:2] : (tensor<1024xf32>) -> tensor<2xf32>
  return %r : tensor<2xf32>
}
