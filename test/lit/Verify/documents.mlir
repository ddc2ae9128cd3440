// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-shard-pipeline

// expected-error @below {{the offsets of documents are a vector of i32, not 'tensor<3xi64>'}}
func.func @f(%offsets: tensor<3xi64> {attn.documents}) {
  return
}

// -----

// expected-error @below {{argument 0 has the documents already}}
func.func @f(%first: tensor<3xi32> {attn.documents}, %second: tensor<3xi32> {attn.documents}) {
  return
}

// -----

// expected-error @below {{typical offsets that rise from 0}}
func.func @f(%offsets: tensor<?xi32> {attn.documents = array<i64: 0, 9, 4>}) {
  return
}

// -----

!q = tensor<1x1x4x8xf32>
!k = tensor<1x1x6x8xf32>
func.func @f(%q: !q, %k: !k, %offsets: tensor<3xi32> {attn.documents}) {
  // expected-error @below {{needs as many queries as keys for its documents, but has 4 and 6}}
  %out, %lse = attn.sdpa %q, %k, %k documents(%offsets : tensor<3xi32>) : (!q, !k, !k) -> (!q, tensor<1x1x4xf32>)
  return
}

// -----

!t = tensor<1x1x4x8xf32>
func.func @f(%x: !t, %offsets: tensor<3xi32>) -> !t {
  // expected-error @below {{attn.documents}}
  %out, %lse = attn.sdpa %x, %x, %x documents(%offsets : tensor<3xi32>) : (!t, !t, !t) -> (!t, tensor<1x1x4xf32>)
  return %out : !t
}

// -----

// expected-error @below {{the number of ranks in a node}}
attn.mesh @mesh <a = 2> {attn.ranks_per_node = 0}

// -----

func.func @f(%n: index) {
  // expected-error @below {{the number of intervals}}
  %0 = attn.intervals starts [%n, %n, %n, %n, %n] counts [%n, %n, %n, %n, %n]
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{gives 8 bounds, not 2}}
  %0:2 = attn.balanced_part %n among 4 of %n : index, index
  return
}
