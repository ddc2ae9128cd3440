// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-fuse

func.func @f(%x: tensor<8xf32>, %at: tensor<index>) -> tensor<2xf32> {
  // expected-error @below {{reads an element for a shape, an offset or a branch, but only kernels can read tensors}}
  %offset = tensor.extract %at[] : tensor<index>
  %y = tensor.extract_slice %x[%offset] [2] [1] : tensor<8xf32> to tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func private @external(tensor<8xf32>) -> tensor<8xf32>
func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{'func.call' op cannot be compiled}}
  %y = call @external(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @f(%x: tensor<8xi32>) -> tensor<8xi32> {
  // expected-error @below {{'math.ipowi' op cannot be inlined into a kernel}}
  %y = math.ipowi %x, %x : tensor<8xi32>
  return %y : tensor<8xi32>
}

// -----

func.func @f() -> tensor<8xf32> {
  // expected-error @below {{has no dense data; was it elided on export?}}
  %y = arith.constant dense_resource<__elided__> : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @f(%x: tensor<8xi32>) -> tensor<8xi4> {
  // expected-error @below {{cannot be compiled with a result of 'tensor<8xi4>'}}
  %y = arith.trunci %x : tensor<8xi32> to tensor<8xi4>
  return %y : tensor<8xi4>
}

// -----

func.func @f(%x: tensor<f32>) -> tensor<1x1x1x1x1x1x1x1x1xf32> {
  // expected-error @below {{has a result of 9 dimensions, above the limit of 8}}
  %y = tensor.expand_shape %x [] output_shape [1, 1, 1, 1, 1, 1, 1, 1, 1] : tensor<f32> into tensor<1x1x1x1x1x1x1x1x1xf32>
  return %y : tensor<1x1x1x1x1x1x1x1x1xf32>
}

// -----

func.func @f(%x: tensor<4x4xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-error @below {{for a result; its dimensions must be the parallel loops}}
  %r = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, 2 * j)>]}
      ins(%x : tensor<4x4xf32>) outs(%y : tensor<4x8xf32>) {
  ^bb0(%new: f32, %old: f32):
    linalg.yield %new : f32
  } -> tensor<4x8xf32>
  return %r : tensor<4x8xf32>
}

// -----

func.func @f(%x: tensor<4x4xf32>, %y: tensor<4x4x4xf32>) -> tensor<4x4x4xf32> {
  // expected-error @below {{for a result; its dimensions must be the parallel loops}}
  %r = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, i, j)>]}
      ins(%x : tensor<4x4xf32>) outs(%y : tensor<4x4x4xf32>) {
  ^bb0(%new: f32, %old: f32):
    linalg.yield %new : f32
  } -> tensor<4x4x4xf32>
  return %r : tensor<4x4x4xf32>
}

// -----

func.func @f(%x: tensor<4x4xf32>, %y: tensor<2x4x4xf32>) -> tensor<2x4x4xf32> {
  // expected-error @below {{for a result; its dimensions must be the parallel loops}}
  %r = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (0, i, j)>]}
      ins(%x : tensor<4x4xf32>) outs(%y : tensor<2x4x4xf32>) {
  ^bb0(%new: f32, %old: f32):
    linalg.yield %new : f32
  } -> tensor<2x4x4xf32>
  return %r : tensor<2x4x4xf32>
}

// -----

func.func @f(%x: tensor<4x4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{for a result; its dimensions must be the parallel loops}}
  %r = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>]}
      ins(%x : tensor<4x4xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%new: f32, %old: f32):
    linalg.yield %new : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @below {{for a result; its dimensions must be the parallel loops}}
  %r = linalg.generic {iterator_types = ["parallel", "reduction"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>]}
      ins(%x : tensor<4x4xf32>) outs(%y : tensor<4x4xf32>) {
  ^bb0(%new: f32, %old: f32):
    linalg.yield %new : f32
  } -> tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}

// -----

func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{has 4 bytes of data, but its type takes 32}}
  %weights = arith.constant dense_resource<short> : tensor<8xf32>
  %y = arith.addf %x, %weights : tensor<8xf32>
  return %y : tensor<8xf32>
}
{-# dialect_resources: {builtin: {short: "0x040000000000803F"}} #-}
