// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-propagate-sharding

// expected-error @below {{has the unknown attribute 'memory_limit'; expected one of attn.flops, attn.links, attn.memory_limit, attn.micro_batches}}
attn.mesh @mesh <a = 2> {memory_limit = 1.0}

// -----

// expected-error @below {{has the unknown attribute 'atn.micro_batches'; expected attn.micro_batches}}
attn.mesh @mesh <a = 2> {atn.micro_batches = 2}

// -----

// expected-error @below {{has the unknown property 'axis_size'; expected one of axis_names, axis_sizes, sym_name}}
"attn.mesh"() <{axis_names = ["a"], axis_sizes = array<i64: 2>, axis_size = 4, sym_name = "mesh"}> : () -> ()

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{has the unknown property 'masks'}}
  %0:2 = "attn.sdpa"(%x, %x, %x) <{masks = #attn.mask<causal>}> : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

attn.mesh @mesh <a = 2>
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{has the unknown attribute 'stage'}}
  %y = attn.shard %x <@mesh, [{a}]> {stage = 1} : tensor<8xf32>
  return
}

// -----

attn.mesh @mesh <a = 2>
// expected-error @below {{argument 0 has the unknown attribute 'attention.sharding'; expected attn.sharding}}
func.func private @f(tensor<8xf32> {attention.sharding = #attn.sharding<@mesh, [{a}]>})

// -----

attn.mesh @mesh <a = 2>
// expected-error @below {{result 0 has the unknown attribute 'Attn.Sharding'; expected attn.sharding}}
func.func private @f() -> (tensor<8xf32> {Attn.Sharding = #attn.sharding<@mesh, [{a}]>})

// -----

// expected-error @below {{argument 0 has the unknown attribute 'att.aliases_result'; expected attn.aliases_result}}
func.func private @f(tensor<8xf32> {att.aliases_result = 0}) -> tensor<8xf32>

// -----

// expected-error @below {{has the unknown attribute 'partitioned'; expected attn.partitioned}}
func.func private @f() attributes {partitioned}

// -----

attn.mesh @mesh <a = 2>
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{has the unknown attribute 'shardings'; expected attn.shardings}}
  %y = arith.negf %x {shardings = [#attn.sharding<@mesh, [{a}]>]} : tensor<8xf32>
  return
}

// -----

// Other projects' attributes stay.
attn.mesh @mesh <a = 2> {mine.note = "x"}
func.func @f(%x: tensor<8xf32> {sdy.sharding = 1, mhlo.sharding = "", tf.aliasing_output = 0})
    attributes {llvm.emit_c_interface, note} {
  %y = arith.negf %x {stages = 2} : tensor<8xf32>
  return
}
