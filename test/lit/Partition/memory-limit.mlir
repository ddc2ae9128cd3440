// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-shard-pipeline

// Q, K, V and `out` take 4,096 bytes, and `lse` 320 once it is aligned and
// allowed its gaps.
!t = tensor<1x2x16x16xf16>
attn.mesh @mesh <a = 2> {attn.memory_limit = 4000}
func.func @unsplit(%q: !t, %k: !t, %v: !t) -> !t {
  // expected-error @below {{'attn.sdpa' does not fit the memory limit of 4000 bytes: a rank needs 4416}}
  %out, %lse = attn.sdpa %q, %k, %v : (!t, !t, !t) -> (!t, tensor<1x2x16xf32>)
  return %out : !t
}

// -----

// A strategy that is asked for is not replaced by one that fits.
!t = tensor<1x1x?x16xf16>
attn.mesh @mesh <a = 64> {attn.memory_limit = 1000000}
func.func @requested(%x: !t {attn.sharding = #attn.sharding<@mesh, [{}, {}, {a}, {}]>,
                             attn.typical_shape = array<i64: 1, 1, 65536, 16>}) -> !t {
  %first, %lse = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, tensor<1x1x?xf32>)
  // expected-error-re @below {{a rank needs {{[0-9]+}} with #attn.strategy<a = all_gather>}}
  %out:2 = attn.sdpa %first, %x, %x {strategy = #attn.strategy<all_gather>}
      : (!t, !t, !t) -> (!t, tensor<1x1x?xf32>)
  return %out#0 : !t
}
