module {
  attn.mesh @mesh <dp = 2, cp = 4, "tensor parallel" = 2>
  func.func private @signature(tensor<8x?xf32> {attn.sharding = #attn.sharding<@mesh, [{dp}, ?]>}) -> (tensor<f32> {attn.sharding = #attn.sharding<@mesh, []>})
  func.func @layouts(%arg0: tensor<64xf32>) {
    %0 = attn.shard %arg0 <@mesh, [{}]> : tensor<64xf32>
    %1 = attn.shard %arg0 <@mesh, [?]> : tensor<64xf32>
    %2 = attn.shard %arg0 <@mesh, [{"tensor parallel", dp}]> : tensor<64xf32>
    %3 = attn.shard %arg0 <@mesh, [{cp} zigzag]> : tensor<64xf32>
    %4 = attn.shard %arg0 <@mesh, [{cp} striped]> : tensor<64xf32>
    %5 = attn.shard %arg0 <@mesh, [{cp} striped]> : tensor<64xf32>
    %6 = attn.shard %arg0 <@mesh, [{cp} striped 2147483647]> : tensor<64xf32>
    %7 = attn.shard %arg0 <@mesh, [{cp} weights [3, 0, 1, 2147483643]]> : tensor<64xf32>
    return
  }
  module @no_axes {
    attn.mesh @mesh <>
  }
  module @most_ranks {
    attn.mesh @mesh <a = 256, b = 256>
  }
}

