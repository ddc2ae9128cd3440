// RUN: attn-opt %s --split-input-file --verify-diagnostics \
// RUN:   --attn-partition --attn-bind-buffers

// expected-error @below {{@f needs a body of one block}}
func.func private @f(tensor<8xf32>)

// -----

// expected-error @below {{@f is not partitioned}}
func.func @f(%x: tensor<8xf32>) {
  %0 = arith.addf %x, %x : tensor<8xf32>
  return
}

// -----

// expected-error @below {{the elements of 'tensor<8xcomplex<f32>>' are not supported}}
func.func @f(%x: tensor<8xcomplex<f32>>) {
  return
}

// -----

// expected-error @below {{'tensor<1x1x1x1x1x1x1x1x1xf32>' has 9 dimensions, above the limit of 8}}
func.func @f(%x: tensor<1x1x1x1x1x1x1x1x1xf32>) {
  return
}

// -----

// expected-error @below {{expected tensors with 'attn.whole_type' and then 1 index extents, but got ('tensor<?xf32>', 'i32')}}
func.func @f(%x: tensor<?xf32> {attn.whole_type = tensor<?xf32>}, %n: i32) attributes {attn.partitioned} {
  return
}
