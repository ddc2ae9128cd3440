module {
  attn.mesh @mesh <cp = 4>
  func.func @bias_in_a_ring(%arg0: tensor<1x8x64x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, %arg1: tensor<1x8x64x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, %arg2: tensor<1x8x64x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, %arg3: tensor<1x8x64x256xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x256xf16>}) -> (tensor<1x8x64x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}) attributes {attn.partitioned} {
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c256 = arith.constant 256 : index
    %rank = attn.rank
    %range = attn.range %c1
    %range_0 = attn.range %c8
    %part = attn.part @mesh {cp} of %c256 on %rank
    %range_1 = attn.range %c256
    %0 = tensor.empty() : tensor<1x1x8x64x20xf32>
    %1 = attn.zeros outs(%0 : tensor<1x1x8x64x20xf32>) -> tensor<1x1x8x64x20xf32>
    %c4 = arith.constant 4 : index
    %c1_2 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %neighbor = attn.neighbor @mesh over ["cp"] of %rank by %c3
    %neighbor_3 = attn.neighbor @mesh over ["cp"] of %rank by %c1_2
    %part_4 = attn.part @mesh {cp} of %c256 on %neighbor
    %needed_keys = attn.needed_keys %part_4 for %part lengths [%c256, %c256] {mask = #attn.mask<>}
    %part_5 = attn.part @mesh {cp} of %c256 on %rank
    %part_6 = attn.part @mesh {cp} of %c256 on %neighbor_3
    %needed_keys_7 = attn.needed_keys %part_5 for %part_6 lengths [%c256, %c256] {mask = #attn.mask<>}
    %count = attn.count %needed_keys_7
    %count_8 = attn.count %part
    %2 = arith.cmpi eq, %count, %count_8 : index
    %3 = scf.if %2 -> (!attn.transfer) {
      %count_12 = attn.count %needed_keys
      %12 = attn.start %arg1, %arg2 to %neighbor_3, %count_12 along 2 from %neighbor : tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>
      scf.yield %12 : !attn.transfer
    } else {
      %count_12 = attn.count %needed_keys_7
      %12 = tensor.empty(%count_12) : tensor<1x8x?x16xf16>
      %13 = attn.take [%range_0, %needed_keys_7] of [%range_0, %part] ins(%arg1 : tensor<1x8x64x16xf16>) outs(%12 : tensor<1x8x?x16xf16>) -> tensor<1x8x?x16xf16>
      %count_13 = attn.count %needed_keys_7
      %14 = tensor.empty(%count_13) : tensor<1x8x?x16xf16>
      %15 = attn.take [%range_0, %needed_keys_7] of [%range_0, %part] ins(%arg2 : tensor<1x8x64x16xf16>) outs(%14 : tensor<1x8x?x16xf16>) -> tensor<1x8x?x16xf16>
      %count_14 = attn.count %needed_keys
      %16 = attn.start %13, %15 to %neighbor_3, %count_14 along 2 from %neighbor : tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>
      scf.yield %16 : !attn.transfer
    }
    %count_9 = attn.count %part
    %4 = tensor.empty(%count_9) : tensor<1x8x64x?xf16>
    %5 = attn.pick dims [3] at [%part] of [%range_1] ins(%arg3 : tensor<1x8x64x256xf16>) outs(%4 : tensor<1x8x64x?xf16>) -> tensor<1x8x64x?xf16>
    %6 = attn.local_sdpa_partial accumulate queries [%range, %range_0, %part] keys [%range_0, %part] lengths [%c256, %c256] ins(%arg0, %arg1, %arg2 : tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>) bias(%5 : tensor<1x8x64x?xf16>) outs(%1 : tensor<1x1x8x64x20xf32>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x1x8x64x20xf32>
    %c1_10 = arith.constant 1 : index
    %c1_11 = arith.constant 1 : index
    %7:2 = scf.for %arg4 = %c1_10 to %c4 step %c1_11 iter_args(%arg5 = %6, %arg6 = %3) -> (tensor<1x1x8x64x20xf32>, !attn.transfer) {
      %12:2 = attn.wait %arg6 : tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>
      %c1_12 = arith.constant 1 : index
      %13 = arith.addi %arg4, %c1_12 : index
      %c4_13 = arith.constant 4 : index
      %14 = arith.subi %c4_13, %13 : index
      %neighbor_14 = attn.neighbor @mesh over ["cp"] of %rank by %14
      %neighbor_15 = attn.neighbor @mesh over ["cp"] of %rank by %13
      %c0 = arith.constant 0 : index
      %15 = arith.cmpi sgt, %13, %c0 : index
      %16 = arith.cmpi slt, %13, %c4 : index
      %17 = arith.andi %15, %16 : i1
      %c0_16 = arith.constant 0 : index
      %18 = arith.select %17, %c256, %c0_16 : index
      %part_17 = attn.part @mesh {cp} of %18 on %neighbor_14
      %needed_keys_18 = attn.needed_keys %part_17 for %part lengths [%c256, %c256] {mask = #attn.mask<>}
      %part_19 = attn.part @mesh {cp} of %18 on %rank
      %part_20 = attn.part @mesh {cp} of %c256 on %neighbor_15
      %needed_keys_21 = attn.needed_keys %part_19 for %part_20 lengths [%c256, %c256] {mask = #attn.mask<>}
      %count_22 = attn.count %needed_keys_21
      %count_23 = attn.count %part
      %19 = arith.cmpi eq, %count_22, %count_23 : index
      %20 = scf.if %19 -> (!attn.transfer) {
        %count_31 = attn.count %needed_keys_18
        %29 = attn.start %arg1, %arg2 to %neighbor_15, %count_31 along 2 from %neighbor_14 : tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>
        scf.yield %29 : !attn.transfer
      } else {
        %count_31 = attn.count %needed_keys_21
        %29 = tensor.empty(%count_31) : tensor<1x8x?x16xf16>
        %30 = attn.take [%range_0, %needed_keys_21] of [%range_0, %part] ins(%arg1 : tensor<1x8x64x16xf16>) outs(%29 : tensor<1x8x?x16xf16>) -> tensor<1x8x?x16xf16>
        %count_32 = attn.count %needed_keys_21
        %31 = tensor.empty(%count_32) : tensor<1x8x?x16xf16>
        %32 = attn.take [%range_0, %needed_keys_21] of [%range_0, %part] ins(%arg2 : tensor<1x8x64x16xf16>) outs(%31 : tensor<1x8x?x16xf16>) -> tensor<1x8x?x16xf16>
        %count_33 = attn.count %needed_keys_18
        %33 = attn.start %30, %32 to %neighbor_15, %count_33 along 2 from %neighbor_14 : tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>
        scf.yield %33 : !attn.transfer
      }
      %c4_24 = arith.constant 4 : index
      %21 = arith.subi %c4_24, %arg4 : index
      %neighbor_25 = attn.neighbor @mesh over ["cp"] of %rank by %21
      %c0_26 = arith.constant 0 : index
      %22 = arith.cmpi sgt, %arg4, %c0_26 : index
      %23 = arith.cmpi slt, %arg4, %c4 : index
      %24 = arith.andi %22, %23 : i1
      %c0_27 = arith.constant 0 : index
      %25 = arith.select %24, %c256, %c0_27 : index
      %part_28 = attn.part @mesh {cp} of %25 on %neighbor_25
      %needed_keys_29 = attn.needed_keys %part_28 for %part lengths [%c256, %c256] {mask = #attn.mask<>}
      %count_30 = attn.count %needed_keys_29
      %26 = tensor.empty(%count_30) : tensor<1x8x64x?xf16>
      %27 = attn.pick dims [3] at [%needed_keys_29] of [%range_1] ins(%arg3 : tensor<1x8x64x256xf16>) outs(%26 : tensor<1x8x64x?xf16>) -> tensor<1x8x64x?xf16>
      %28 = attn.local_sdpa_partial accumulate queries [%range, %range_0, %part] keys [%range_0, %needed_keys_29] lengths [%c256, %c256] ins(%arg0, %12#0, %12#1 : tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>) bias(%27 : tensor<1x8x64x?xf16>) outs(%arg5 : tensor<1x1x8x64x20xf32>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x1x8x64x20xf32>
      scf.yield %28, %20 : tensor<1x1x8x64x20xf32>, !attn.transfer
    }
    %8:2 = attn.wait %7#1 : tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>
    %9 = tensor.empty() : tensor<1x8x64x16xf16>
    %10 = tensor.empty() : tensor<1x8x64xf32>
    %11:2 = attn.merge ins(%7#0 : tensor<1x1x8x64x20xf32>) outs(%9, %10 : tensor<1x8x64x16xf16>, tensor<1x8x64xf32>) {scale = 1.000000e+00 : f64} -> tensor<1x8x64x16xf16>, tensor<1x8x64xf32>
    return %11#0 : tensor<1x8x64x16xf16>
  }
  func.func @sinks_in_a_ring(%arg0: tensor<1x8x64x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, %arg1: tensor<1x8x64x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, %arg2: tensor<1x8x64x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, %arg3: tensor<8xf32> {attn.sharding = #attn.sharding<@mesh, [{}]>, attn.whole_type = tensor<8xf32>}) -> (tensor<1x8x64x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}) attributes {attn.partitioned} {
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c256 = arith.constant 256 : index
    %rank = attn.rank
    %range = attn.range %c1
    %range_0 = attn.range %c8
    %part = attn.part @mesh {cp} of %c256 on %rank
    %0 = attn.variant {softcap = 3.000000e+01 : f64}
    %1 = tensor.empty() : tensor<1x1x8x64x20xf32>
    %2 = attn.zeros outs(%1 : tensor<1x1x8x64x20xf32>) -> tensor<1x1x8x64x20xf32>
    %c4 = arith.constant 4 : index
    %c1_1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %neighbor = attn.neighbor @mesh over ["cp"] of %rank by %c3
    %neighbor_2 = attn.neighbor @mesh over ["cp"] of %rank by %c1_1
    %part_3 = attn.part @mesh {cp} of %c256 on %neighbor
    %needed_keys = attn.needed_keys %part_3 for %part lengths [%c256, %c256] {mask = #attn.mask<>}
    %part_4 = attn.part @mesh {cp} of %c256 on %rank
    %part_5 = attn.part @mesh {cp} of %c256 on %neighbor_2
    %needed_keys_6 = attn.needed_keys %part_4 for %part_5 lengths [%c256, %c256] {mask = #attn.mask<>}
    %count = attn.count %needed_keys_6
    %count_7 = attn.count %part
    %3 = arith.cmpi eq, %count, %count_7 : index
    %4 = scf.if %3 -> (!attn.transfer) {
      %count_10 = attn.count %needed_keys
      %11 = attn.start %arg1, %arg2 to %neighbor_2, %count_10 along 2 from %neighbor : tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>
      scf.yield %11 : !attn.transfer
    } else {
      %count_10 = attn.count %needed_keys_6
      %11 = tensor.empty(%count_10) : tensor<1x8x?x16xf16>
      %12 = attn.take [%range_0, %needed_keys_6] of [%range_0, %part] ins(%arg1 : tensor<1x8x64x16xf16>) outs(%11 : tensor<1x8x?x16xf16>) -> tensor<1x8x?x16xf16>
      %count_11 = attn.count %needed_keys_6
      %13 = tensor.empty(%count_11) : tensor<1x8x?x16xf16>
      %14 = attn.take [%range_0, %needed_keys_6] of [%range_0, %part] ins(%arg2 : tensor<1x8x64x16xf16>) outs(%13 : tensor<1x8x?x16xf16>) -> tensor<1x8x?x16xf16>
      %count_12 = attn.count %needed_keys
      %15 = attn.start %12, %14 to %neighbor_2, %count_12 along 2 from %neighbor : tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>
      scf.yield %15 : !attn.transfer
    }
    %5 = attn.local_sdpa_partial accumulate queries [%range, %range_0, %part] keys [%range_0, %part] lengths [%c256, %c256] ins(%arg0, %arg1, %arg2 : tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>) variant(%0) outs(%2 : tensor<1x1x8x64x20xf32>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x1x8x64x20xf32>
    %c1_8 = arith.constant 1 : index
    %c1_9 = arith.constant 1 : index
    %6:2 = scf.for %arg4 = %c1_8 to %c4 step %c1_9 iter_args(%arg5 = %5, %arg6 = %4) -> (tensor<1x1x8x64x20xf32>, !attn.transfer) {
      %11:2 = attn.wait %arg6 : tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>
      %c1_10 = arith.constant 1 : index
      %12 = arith.addi %arg4, %c1_10 : index
      %c4_11 = arith.constant 4 : index
      %13 = arith.subi %c4_11, %12 : index
      %neighbor_12 = attn.neighbor @mesh over ["cp"] of %rank by %13
      %neighbor_13 = attn.neighbor @mesh over ["cp"] of %rank by %12
      %c0 = arith.constant 0 : index
      %14 = arith.cmpi sgt, %12, %c0 : index
      %15 = arith.cmpi slt, %12, %c4 : index
      %16 = arith.andi %14, %15 : i1
      %c0_14 = arith.constant 0 : index
      %17 = arith.select %16, %c256, %c0_14 : index
      %part_15 = attn.part @mesh {cp} of %17 on %neighbor_12
      %needed_keys_16 = attn.needed_keys %part_15 for %part lengths [%c256, %c256] {mask = #attn.mask<>}
      %part_17 = attn.part @mesh {cp} of %17 on %rank
      %part_18 = attn.part @mesh {cp} of %c256 on %neighbor_13
      %needed_keys_19 = attn.needed_keys %part_17 for %part_18 lengths [%c256, %c256] {mask = #attn.mask<>}
      %count_20 = attn.count %needed_keys_19
      %count_21 = attn.count %part
      %18 = arith.cmpi eq, %count_20, %count_21 : index
      %19 = scf.if %18 -> (!attn.transfer) {
        %count_28 = attn.count %needed_keys_16
        %26 = attn.start %arg1, %arg2 to %neighbor_13, %count_28 along 2 from %neighbor_12 : tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>
        scf.yield %26 : !attn.transfer
      } else {
        %count_28 = attn.count %needed_keys_19
        %26 = tensor.empty(%count_28) : tensor<1x8x?x16xf16>
        %27 = attn.take [%range_0, %needed_keys_19] of [%range_0, %part] ins(%arg1 : tensor<1x8x64x16xf16>) outs(%26 : tensor<1x8x?x16xf16>) -> tensor<1x8x?x16xf16>
        %count_29 = attn.count %needed_keys_19
        %28 = tensor.empty(%count_29) : tensor<1x8x?x16xf16>
        %29 = attn.take [%range_0, %needed_keys_19] of [%range_0, %part] ins(%arg2 : tensor<1x8x64x16xf16>) outs(%28 : tensor<1x8x?x16xf16>) -> tensor<1x8x?x16xf16>
        %count_30 = attn.count %needed_keys_16
        %30 = attn.start %27, %29 to %neighbor_13, %count_30 along 2 from %neighbor_12 : tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>
        scf.yield %30 : !attn.transfer
      }
      %c4_22 = arith.constant 4 : index
      %20 = arith.subi %c4_22, %arg4 : index
      %neighbor_23 = attn.neighbor @mesh over ["cp"] of %rank by %20
      %c0_24 = arith.constant 0 : index
      %21 = arith.cmpi sgt, %arg4, %c0_24 : index
      %22 = arith.cmpi slt, %arg4, %c4 : index
      %23 = arith.andi %21, %22 : i1
      %c0_25 = arith.constant 0 : index
      %24 = arith.select %23, %c256, %c0_25 : index
      %part_26 = attn.part @mesh {cp} of %24 on %neighbor_23
      %needed_keys_27 = attn.needed_keys %part_26 for %part lengths [%c256, %c256] {mask = #attn.mask<>}
      %25 = attn.local_sdpa_partial accumulate queries [%range, %range_0, %part] keys [%range_0, %needed_keys_27] lengths [%c256, %c256] ins(%arg0, %11#0, %11#1 : tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>) variant(%0) outs(%arg5 : tensor<1x1x8x64x20xf32>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x1x8x64x20xf32>
      scf.yield %25, %19 : tensor<1x1x8x64x20xf32>, !attn.transfer
    }
    %7:2 = attn.wait %6#1 : tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>
    %8 = tensor.empty() : tensor<1x8x64x16xf16>
    %9 = tensor.empty() : tensor<1x8x64xf32>
    %10:2 = attn.merge ins(%6#0 : tensor<1x1x8x64x20xf32>) sinks(%arg3 : tensor<8xf32>) outs(%8, %9 : tensor<1x8x64x16xf16>, tensor<1x8x64xf32>) {scale = 3.000000e+01 : f64} -> tensor<1x8x64x16xf16>, tensor<1x8x64xf32>
    return %10#0 : tensor<1x8x64x16xf16>
  }
  func.func @clauses_follow_heads(%arg0: tensor<1x2x256x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, %arg1: tensor<1x2x256x256xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x256xf16>}, %arg2: tensor<2xf32> {attn.sharding = #attn.sharding<@mesh, [{cp}]>, attn.whole_type = tensor<8xf32>}, %arg3: tensor<1x256xi32> {attn.sharding = #attn.sharding<@mesh, [{}, {}]>, attn.whole_type = tensor<1x256xi32>}) -> (tensor<1x2x256x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}) attributes {attn.partitioned} {
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c256 = arith.constant 256 : index
    %rank = attn.rank
    %range = attn.range %c1
    %part = attn.part @mesh {cp} of %c8 on %rank
    %range_0 = attn.range %c256
    %0 = tensor.empty() : tensor<1x2x256x16xf16>
    %1 = tensor.empty() : tensor<1x2x256xf32>
    %2:2 = attn.local_sdpa queries [%range, %part, %range_0] keys [%part, %range_0] lengths [%c256, %c256] ins(%arg0, %arg0, %arg0 : tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>) bias(%arg1 : tensor<1x2x256x256xf16>) segments(%arg3, %arg3 : tensor<1x256xi32>, tensor<1x256xi32>) sinks(%arg2 : tensor<2xf32>) outs(%0, %1 : tensor<1x2x256x16xf16>, tensor<1x2x256xf32>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x2x256x16xf16>, tensor<1x2x256xf32>
    return %2#0 : tensor<1x2x256x16xf16>
  }
  func.func @shared_bias_is_summed_in_f32(%arg0: tensor<1x2x256x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, %arg1: tensor<1x2x256xf32> {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}]>, attn.whole_type = tensor<1x8x256xf32>}, %arg2: tensor<1x1x256x256xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {}, {}]>, attn.whole_type = tensor<1x1x256x256xf16>}) -> (tensor<1x1x256x256xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {}, {}]>, attn.whole_type = tensor<1x1x256x256xf16>}) attributes {attn.partitioned} {
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c256 = arith.constant 256 : index
    %rank = attn.rank
    %range = attn.range %c1
    %part = attn.part @mesh {cp} of %c8 on %rank
    %range_0 = attn.range %c256
    %0 = tensor.empty() : tensor<1x1x256x256xf32>
    %1 = attn.local_bias_backward queries [%range, %part, %range_0] keys [%part, %range_0] lengths [%c256, %c256] ins(%arg0, %arg0, %arg0, %arg0, %arg1, %arg0 : tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256xf32>, tensor<1x2x256x16xf16>) bias(%arg2 : tensor<1x1x256x256xf16>) outs(%0 : tensor<1x1x256x256xf32>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x1x256x256xf32>
    %2 = tensor.empty() : tensor<1x1x256x256xf16>
    %3 = attn.all_reduce @mesh over ["cp"] ins(%1 : tensor<1x1x256x256xf32>) outs(%2 : tensor<1x1x256x256xf16>) -> tensor<1x1x256x256xf16>
    return %3 : tensor<1x1x256x256xf16>
  }
  func.func @unused_gradients_cost_nothing(%arg0: tensor<1x2x256x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, %arg1: tensor<1x2x256xf32> {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}]>, attn.whole_type = tensor<1x8x256xf32>}, %arg2: tensor<1x1x256x256xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {}, {}]>, attn.whole_type = tensor<1x1x256x256xf16>}, %arg3: tensor<2xf32> {attn.sharding = #attn.sharding<@mesh, [{cp}]>, attn.whole_type = tensor<8xf32>}) -> (tensor<1x2x256x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}) attributes {attn.partitioned} {
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c256 = arith.constant 256 : index
    %rank = attn.rank
    %range = attn.range %c1
    %part = attn.part @mesh {cp} of %c8 on %rank
    %range_0 = attn.range %c256
    %0 = tensor.empty() : tensor<1x2x256x16xf16>
    %1 = attn.local_sdpa_backward queries [%range, %part, %range_0] keys [%part, %range_0] lengths [%c256, %c256] ins(%arg0, %arg0, %arg0, %arg0, %arg1, %arg0 : tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256xf32>, tensor<1x2x256x16xf16>) bias(%arg2 : tensor<1x1x256x256xf16>) dq(%0 : tensor<1x2x256x16xf16>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x2x256x16xf16>
    return %1 : tensor<1x2x256x16xf16>
  }
}

