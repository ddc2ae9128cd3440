// RUN: attn-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{unknown link 'ethernet'; expected nvlink, pcie, network or}}
#bad = #attn.link<ethernet>

// -----

// expected-error @below {{a link needs a finite bandwidth of at least 1.0}}
#bad = #attn.link<bandwidth = 0.5>

// -----

// expected-error @below {{a finite latency that is not negative}}
#bad = #attn.link<bandwidth = 1.0e9, latency = -1.0>

// -----

// expected-error @below {{a link needs a finite bandwidth}}
#bad = #attn.link<bandwidth = 0x7FF0000000000000>

// -----

// expected-error @below {{expects links like}}
attn.mesh @mesh <a = 2> {attn.links = #attn.link<pcie>}

// -----

// expected-error @below {{expects links like}}
attn.mesh @mesh <a = 2> {attn.links = {a = 25.0e9}}

// -----

// expected-error @below {{links: the mesh has no axis 'b'; its axes are [a]}}
attn.mesh @mesh <a = 2> {attn.links = {b = #attn.link<pcie>}}

// -----

// expected-error @below {{expects 'attn.flops' to be a number from 1 to the limit of 2^62, but got "fast"}}
attn.mesh @mesh <a = 2> {attn.flops = "fast"}

// -----

// expected-error @below {{expects 'attn.memory_limit' to be a number from 1 to the limit of 2^62, but got -1}}
attn.mesh @mesh <a = 2> {attn.memory_limit = -1}

// -----

// expected-error @below {{expects 'attn.memory_limit' to be a number from 1 to the limit of 2^62}}
attn.mesh @mesh <a = 2> {attn.memory_limit = 1.0e19}

// -----

// expected-error @below {{argument 0: expected an array<i64: ...> with a typical shape of 'tensor<2x?xf32>', but got [2, 5]}}
func.func private @f(tensor<2x?xf32> {attn.typical_shape = [2, 5]})

// -----

// expected-error @below {{with a typical shape of 'tensor<2x?xf32>', but got array<i64: 3, 5>}}
func.func private @f(tensor<2x?xf32> {attn.typical_shape = array<i64: 3, 5>})

// -----

// expected-error @below {{with a typical shape of 'tensor<2x?xf32>', but got array<i64: 2>}}
func.func private @f(tensor<2x?xf32> {attn.typical_shape = array<i64: 2>})

// -----

// expected-error @below {{a typical extent must be positive, but is 0}}
func.func private @f(tensor<2x?xf32> {attn.typical_shape = array<i64: 2, 0>})
