// RUN: attn-opt %s --attn-shard-pipeline --canonicalize --cse -o %t
// RUN: FileCheck %s --implicit-check-not=scf. --implicit-check-not=attn.start --implicit-check-not=attn.wait < %t
// RUN: attn-compile %t --target=cpu -o %t.so

attn.mesh @mesh <cp = 2>

!t = tensor<1x2x64x16xf32>

// A ring of two is one transfer, with the rank's own keys computed meanwhile.
// CHECK: %[[K:.*]] = tensor.cast %arg1
// CHECK: %[[V:.*]] = tensor.cast %arg2
// CHECK: %[[TRANSFER:.*]] = attn.start %[[K]], %[[V]] to
// CHECK-NEXT: attn.local_sdpa_partial
// CHECK: attn.wait %[[TRANSFER]]
// CHECK: attn.local_sdpa_finish
func.func @main(%q: !t {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>}, %k: !t, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v {strategy = #attn.strategy<ring>} : (!t, !t, !t) -> (!t, tensor<1x2x64xf32>)
  return %out : !t
}
