// One step of SGD with momentum on a causal attention layer, without any sharding.
// The four projections are stacked in one weight, so they have one gradient.

!tokens = tensor<8x32x64xf32>
!heads = tensor<8x4x32x16xf32>
!lse = tensor<8x4x32xf32>
!projection = tensor<4x64x16xf32>
!weights = tensor<16x64x16xf32>
!losses = tensor<8xf32>

#tokens = affine_map<(b, h, s, e, d) -> (b, s, e)>
#heads = affine_map<(b, h, s, e, d) -> (b, h, s, d)>
#projection = affine_map<(b, h, s, e, d) -> (h, e, d)>

func.func private @to_heads(%x: !tokens, %w: !projection) -> !heads {
  %zeros = arith.constant dense<0.0> : !heads
  %y = linalg.contract indexing_maps = [#tokens, #projection, #heads]
      ins(%x, %w : !tokens, !projection) outs(%zeros : !heads) -> !heads
  return %y : !heads
}

func.func private @projection_gradient(%x: !tokens, %y: !heads) -> !projection {
  %zeros = arith.constant dense<0.0> : !projection
  %dw = linalg.contract indexing_maps = [#tokens, #heads, #projection]
      ins(%x, %y : !tokens, !heads) outs(%zeros : !projection) -> !projection
  return %dw : !projection
}

func.func @main(%x: !tokens, %target: !tokens, %w: !weights, %momentum: !weights) -> (!losses, !weights, !weights) {
  %wq = tensor.extract_slice %w[0, 0, 0] [4, 64, 16] [1, 1, 1] : !weights to !projection
  %wk = tensor.extract_slice %w[4, 0, 0] [4, 64, 16] [1, 1, 1] : !weights to !projection
  %wv = tensor.extract_slice %w[8, 0, 0] [4, 64, 16] [1, 1, 1] : !weights to !projection
  %wo = tensor.extract_slice %w[12, 0, 0] [4, 64, 16] [1, 1, 1] : !weights to !projection

  %q = call @to_heads(%x, %wq) : (!tokens, !projection) -> !heads
  %k = call @to_heads(%x, %wk) : (!tokens, !projection) -> !heads
  %v = call @to_heads(%x, %wv) : (!tokens, !projection) -> !heads
  %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<causal>} : (!heads, !heads, !heads) -> (!heads, !lse)
  %y = linalg.contract indexing_maps = [#heads, #projection, #tokens]
      ins(%out, %wo : !heads, !projection) outs(%x : !tokens) -> !tokens

  // The loss is the sum of squares, and its gradient twice the error.
  %error = arith.subf %y, %target : !tokens
  %squares = arith.mulf %error, %error : !tokens
  %zeros = arith.constant dense<0.0> : !losses
  %losses = linalg.reduce { arith.addf } ins(%squares : !tokens) outs(%zeros : !losses) dimensions = [1, 2]
  %dy = arith.addf %error, %error : !tokens

  %dout = call @to_heads(%dy, %wo) : (!tokens, !projection) -> !heads
  %dq, %dk, %dv = attn.sdpa_backward %q, %k, %v, %out, %lse, %dout {mask = #attn.mask<causal>}
      : (!heads, !heads, !heads, !heads, !lse, !heads) -> (!heads, !heads, !heads)
  %dwq = call @projection_gradient(%x, %dq) : (!tokens, !heads) -> !projection
  %dwk = call @projection_gradient(%x, %dk) : (!tokens, !heads) -> !projection
  %dwv = call @projection_gradient(%x, %dv) : (!tokens, !heads) -> !projection
  %dwo = call @projection_gradient(%dy, %out) : (!tokens, !heads) -> !projection
  %dw = tensor.concat dim(0) %dwq, %dwk, %dwv, %dwo : (!projection, !projection, !projection, !projection) -> !weights

  %decay = arith.constant dense<0.5> : !weights
  %rate = arith.constant dense<5.0e-4> : !weights
  %kept = arith.mulf %momentum, %decay : !weights
  %next_momentum = arith.addf %kept, %dw : !weights
  %change = arith.mulf %next_momentum, %rate : !weights
  %next_w = arith.subf %w, %change : !weights
  return %losses, %next_w, %next_momentum : !losses, !weights, !weights
}
