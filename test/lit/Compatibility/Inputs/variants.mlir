
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bias = tensor<1x2x1x?xf16>
!allow = tensor<1x1x8x8xi1>
!ids = tensor<1x8xi32>
!heads = tensor<2xf32>

func.func @clauses(%x: !t, %bias: !bias, %allow: !allow, %qs: !ids, %ks: !ids, %n: tensor<1xi32>, %sinks: !heads,
                   %seed: tensor<i64>) {
  %0:2 = attn.sdpa %x, %x, %x seed(%seed : tensor<i64>) sinks(%sinks : !heads) key_lengths(%n : tensor<1xi32>)
      segments(%qs, %ks : !ids, !ids) allow(%allow : !allow) bias(%bias : !bias) {softcap = 30.0, dropout = 0.25}
      : (!t, !t, !t) -> (!t, !lse)
  return
}

func.func @gradients(%x: !t, %lse: !lse, %bias: !bias, %sinks: !heads) {
  %0:5 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x sinks(%sinks : !heads) dlse(%lse : !lse) bias(%bias : !bias)
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t, !bias, !heads)
  return
}

func.func @regions(%x: !t, %table: !heads) {
  %0:2 = attn.sdpa %x, %x, %x captures(%table : !heads) : (!t, !t, !t) -> (!t, !lse) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index, %table: !heads):
    %factor = tensor.extract %table[%h] : !heads
    %x = arith.mulf %s, %factor : f32
    attn.yield %x : f32
  } where {
  ^bb0(%b: index, %h: index, %i: index, %j: index, %table: !heads):
    %causal = arith.cmpi sle, %j, %i : index
    attn.yield %causal : i1
  }
  return
}
