// RUN: attn-opt %s --split-input-file --verify-diagnostics | attn-opt --split-input-file | FileCheck %s

// CHECK: attn.scan maxs %arg2 along 0 reverse : tensor<4x1xi32>
// CHECK: attn.scatter addf %arg0 into %arg1[%{{.*}}, dim 1] drops_outside : tensor<4x8xf32>, tensor<?x8xf32>, tensor<4x1xi32>
func.func @valid(%x: tensor<4x8xf32>, %w: tensor<?x8xf32>, %i: tensor<4x1xi32>) -> tensor<?x8xf32> {
  %j = attn.scan maxs %i along 0 reverse : tensor<4x1xi32>
  %y = attn.scatter addf %x into %w[%j, dim 1] drops_outside : tensor<4x8xf32>, tensor<?x8xf32>, tensor<4x1xi32>
  return %y : tensor<?x8xf32>
}

// -----

func.func @n1(%x: tensor<4xf32>) {
  // expected-error @below {{has no dimension 1 in 'tensor<4xf32>'}}
  %y = attn.scan addf %x along 1 : tensor<4xf32>
  return
}

// -----

func.func @n2(%x: tensor<4xf32>) {
  // expected-error @below {{cannot fold 'f32' by 'addi'}}
  %y = attn.scan addi %x along 0 : tensor<4xf32>
  return
}

// -----

func.func @n2_assign(%x: tensor<4xf32>) {
  // expected-error @below {{cannot fold by 'assign'}}
  %y = attn.scan assign %x along 0 : tensor<4xf32>
  return
}

// -----

func.func @t1(%x: tensor<4xf32>, %w: tensor<9x4xf32>) {
  // expected-error @below {{expects an index for each dimension of 'tensor<9x4xf32>'}}
  %y = attn.scatter addf %x into %w[dim 0] : tensor<4xf32>, tensor<9x4xf32>
  return
}

// -----

func.func @t2(%x: tensor<4xf32>, %w: tensor<9xf32>) {
  // expected-error @below {{cannot take an index from dimension 0 of 'tensor<4xf32>'}}
  %y = attn.scatter addf %x into %w[dim 0] : tensor<4xf32>, tensor<9xf32>
  return
}

// -----

func.func @t3(%x: tensor<4xf32>, %w: tensor<9xf32>, %i: tensor<2xi32>) {
  // expected-error @below {{expects i32 or i64 indices that broadcast to 'tensor<4xf32>', but got 'tensor<2xi32>'}}
  %y = attn.scatter addf %x into %w[%i] : tensor<4xf32>, tensor<9xf32>, tensor<2xi32>
  return
}

// -----

func.func @t4(%x: tensor<4xf16>, %w: tensor<9xf32>, %i: tensor<4xi32>) {
  // expected-error @below {{cannot fold 'f16' into 'f32'}}
  %y = attn.scatter addf %x into %w[%i] : tensor<4xf16>, tensor<9xf32>, tensor<4xi32>
  return
}
