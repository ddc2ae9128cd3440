#map = affine_map<(d0, d1) -> (d0, d1)>
module {
  attn.mesh @mesh <a = 2>
  func.func @split_depth(%arg0: tensor<6x4xf32> {attn.sharding = #attn.sharding<@mesh, [{}, {a}]>, attn.whole_type = tensor<6x8xf32>}, %arg1: tensor<4x4xf32> {attn.sharding = #attn.sharding<@mesh, [{a}, {}]>, attn.whole_type = tensor<8x4xf32>}) -> (tensor<3x4xf32> {attn.sharding = #attn.sharding<@mesh, [{a}, {}]>, attn.whole_type = tensor<6x4xf32>}) attributes {attn.partitioned} {
    %0 = tensor.empty() : tensor<6x4xf32>
    %cst = arith.constant 0.000000e+00 : f32
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<6x4xf32>) -> tensor<6x4xf32>
    %2 = linalg.matmul ins(%arg0, %arg1 : tensor<6x4xf32>, tensor<4x4xf32>) outs(%1 : tensor<6x4xf32>) -> tensor<6x4xf32>
    %3 = tensor.empty() : tensor<3x4xf32>
    %4 = attn.reduce_scatter @mesh dim 0 {a} ins(%2 : tensor<6x4xf32>) outs(%3 : tensor<3x4xf32>) -> tensor<3x4xf32>
    return %4 : tensor<3x4xf32>
  }
  func.func @indices() -> (tensor<3x8xindex> {attn.sharding = #attn.sharding<@mesh, [{a}, {}]>, attn.whole_type = tensor<6x8xindex>}, tensor<6x4xindex> {attn.sharding = #attn.sharding<@mesh, [{}, {a}]>, attn.whole_type = tensor<6x8xindex>}) attributes {attn.partitioned} {
    %c6 = arith.constant 6 : index
    %rank = attn.rank
    %0 = tensor.empty() : tensor<3x8xindex>
    %part = attn.part @mesh {a} of %c6 on %rank
    %1 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%0 : tensor<3x8xindex>) {
    ^bb0(%out: index):
      %4 = linalg.index 0 : index
      %position = attn.position %part[%4]
      linalg.yield %position : index
    } -> tensor<3x8xindex>
    %2 = tensor.empty() : tensor<6x4xindex>
    %3 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%2 : tensor<6x4xindex>) {
    ^bb0(%out: index):
      %4 = linalg.index 0 : index
      linalg.yield %4 : index
    } -> tensor<6x4xindex>
    return %1, %3 : tensor<3x8xindex>, tensor<6x4xindex>
  }
  func.func private @external(tensor<6x8xf32>) -> tensor<6x8xf32>
  func.func @no_rule(%arg0: tensor<3x8xf32> {attn.sharding = #attn.sharding<@mesh, [{a}, {}]>, attn.whole_type = tensor<6x8xf32>}) -> (tensor<6x8xf32> {attn.sharding = #attn.sharding<@mesh, [{}, {}]>, attn.whole_type = tensor<6x8xf32>}) attributes {attn.partitioned} {
    %0 = tensor.empty() : tensor<6x8xf32>
    %1 = attn.all_gather @mesh dim 0 {a} ins(%arg0 : tensor<3x8xf32>) outs(%0 : tensor<6x8xf32>) -> tensor<6x8xf32>
    %2 = call @external(%1) : (tensor<6x8xf32>) -> tensor<6x8xf32>
    return %2 : tensor<6x8xf32>
  }
  func.func @calls(%arg0: tensor<3x8xf32> {attn.sharding = #attn.sharding<@mesh, [{a}, {}]>, attn.whole_type = tensor<6x8xf32>}) -> (tensor<6x4xf32> {attn.sharding = #attn.sharding<@mesh, [{}, {a}]>, attn.whole_type = tensor<6x8xf32>}) attributes {attn.partitioned} {
    %0 = tensor.empty() : tensor<6x4xf32>
    %1 = attn.all_to_all @mesh gather 0 {a} scatter 1 {a} ins(%arg0 : tensor<3x8xf32>) outs(%0 : tensor<6x4xf32>) -> tensor<6x4xf32>
    %2 = math.exp %1 : tensor<6x4xf32>
    return %2 : tensor<6x4xf32>
  }
}

