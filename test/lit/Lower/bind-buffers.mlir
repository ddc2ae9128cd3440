// RUN: attn-opt %s --attn-shard-pipeline --attn-bind-buffers --cse | FileCheck %s
// RUN: attn-opt %s --attn-shard-pipeline --attn-bind-buffers | FileCheck %s --check-prefix=STORE

!t = tensor<8x?xf32>

attn.mesh @mesh <a = 2>

// Only the dynamic extent is left of the signature.
// CHECK: func.func @main(%[[N:[^:]*]]: index) {
// CHECK: %[[ROWS:.*]] = attn.run start %{{.*}} block %c2 stride
// CHECK: %[[COLUMNS:.*]] = attn.run start %c0 block %c1 stride %c1 count %[[N]]
// CHECK: %[[IN:.*]] = attn_rt.bind 0 extents [%c8, %[[N]]] part [%[[ROWS]], %[[COLUMNS]]]
// CHECK-SAME: memref<4x?xf32, strided<[?, ?]>, #gpu.address_space<global>>
// CHECK: %[[X:.*]] = bufferization.to_tensor %[[IN]] restrict :
// CHECK: %[[OUT:.*]] = attn_rt.bind 1 extents [%c8, %[[N]]] {{.*}} memref<8x?xf32,
// CHECK: bufferization.to_tensor %[[OUT]] restrict writable
// CHECK: attn.all_gather {{.*}} ins(%[[X]] :

// STORE: %[[RESULT:.*]] = bufferization.to_tensor %{{.*}} restrict writable
// STORE: %[[Y:.*]] = attn.all_gather
// STORE: bufferization.materialize_in_destination %[[Y]] in %[[RESULT]]
// STORE-NEXT: return{{$}}
func.func @main(%x: !t {attn.sharding = #attn.sharding<@mesh, [{a} zigzag, {}]>})
    -> (!t {attn.sharding = #attn.sharding<@mesh, [{}, {}]>}) {
  return %x : !t
}
