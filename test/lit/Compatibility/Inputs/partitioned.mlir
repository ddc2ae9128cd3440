module {
  attn.mesh @mesh <cp = 2>
  func.func @ring(%arg0: tensor<1x4x?x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<1x4x?x16xf16>}, %arg1: tensor<1x4x?xf32> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag]>, attn.whole_type = tensor<1x4x?xf32>}, %arg2: index, %arg3: index) -> (tensor<1x4x?x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<1x4x?x16xf16>}, tensor<1x4x?x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<1x4x?x16xf16>}, index, index) attributes {attn.partitioned} {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c0 = arith.constant 0 : index
    %rank = attn.rank
    %range = attn.range %c1
    %range_0 = attn.range %c4
    %part = attn.part @mesh {cp} zigzag of %arg2 on %rank
    %count = attn.count %part
    %0 = tensor.empty(%count) : tensor<1x1x4x?x20xf32>
    %1 = attn.zeros outs(%0 : tensor<1x1x4x?x20xf32>) -> tensor<1x1x4x?x20xf32>
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %2 = arith.addi %arg2, %c3 : index
    %3 = arith.divui %2, %c4 : index
    %4 = arith.maxsi %3, %c1 : index
    %5 = arith.subi %4, %c1 : index
    %6 = arith.divui %5, %4 : index
    %7 = arith.minsi %6, %c1 : index
    %8 = arith.maxsi %7, %c1 : index
    %9 = arith.addi %8, %c1 : index
    %10 = arith.addi %9, %8 : index
    %11 = arith.minsi %10, %c2 : index
    %12 = arith.cmpi sge, %8, %c1 : index
    %13 = arith.subi %c2, %11 : index
    %14 = arith.addi %13, %c1 : index
    %15 = arith.select %12, %c1, %14 : index
    %16 = arith.subi %c2, %15 : index
    %neighbor = attn.neighbor @mesh over ["cp"] of %rank by %16
    %neighbor_1 = attn.neighbor @mesh over ["cp"] of %rank by %15
    %17 = arith.cmpi sgt, %11, %c1 : index
    %18 = arith.select %17, %arg2, %c0 : index
    %part_2 = attn.part @mesh {cp} zigzag of %18 on %neighbor
    %needed_keys = attn.needed_keys %part_2 for %part lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
    %part_3 = attn.part @mesh {cp} zigzag of %18 on %rank
    %part_4 = attn.part @mesh {cp} zigzag of %arg2 on %neighbor_1
    %needed_keys_5 = attn.needed_keys %part_3 for %part_4 lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
    %count_6 = attn.count %needed_keys_5
    %19 = arith.cmpi eq, %count_6, %count : index
    %20 = scf.if %19 -> (!attn.transfer) {
      %count_20 = attn.count %needed_keys
      %49 = attn.start %arg0, %arg0 to %neighbor_1, %count_20 along 2 from %neighbor : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
      scf.yield %49 : !attn.transfer
    } else {
      %49 = tensor.empty(%count_6) : tensor<1x4x?x16xf16>
      %50 = attn.take [%range_0, %needed_keys_5] of [%range_0, %part] ins(%arg0 : tensor<1x4x?x16xf16>) outs(%49 : tensor<1x4x?x16xf16>) -> tensor<1x4x?x16xf16>
      %count_20 = attn.count %needed_keys
      %51 = attn.start %50, %50 to %neighbor_1, %count_20 along 2 from %neighbor : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
      scf.yield %51 : !attn.transfer
    }
    %21 = attn.local_sdpa_partial accumulate queries [%range, %range_0, %part] keys [%range_0, %part] lengths [%arg2, %arg2] ins(%arg0, %arg0, %arg0 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>) outs(%1 : tensor<1x1x4x?x20xf32>) {group_size = 1 : i64, mask = #attn.mask<causal>, scale = 5.000000e-01 : f64} -> tensor<1x1x4x?x20xf32>
    %22:2 = scf.for %arg4 = %c1 to %11 step %c1 iter_args(%arg5 = %21, %arg6 = %20) -> (tensor<1x1x4x?x20xf32>, !attn.transfer) {
      %49:2 = attn.wait %arg6 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
      %50 = arith.addi %arg4, %c1 : index
      %51 = arith.cmpi sle, %50, %8 : index
      %52 = arith.addi %13, %50 : index
      %53 = arith.select %51, %50, %52 : index
      %54 = arith.subi %c2, %53 : index
      %neighbor_20 = attn.neighbor @mesh over ["cp"] of %rank by %54
      %neighbor_21 = attn.neighbor @mesh over ["cp"] of %rank by %53
      %55 = arith.cmpi sgt, %50, %c0 : index
      %56 = arith.cmpi slt, %50, %11 : index
      %57 = arith.andi %55, %56 : i1
      %58 = arith.select %57, %arg2, %c0 : index
      %part_22 = attn.part @mesh {cp} zigzag of %58 on %neighbor_20
      %needed_keys_23 = attn.needed_keys %part_22 for %part lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
      %part_24 = attn.part @mesh {cp} zigzag of %58 on %rank
      %part_25 = attn.part @mesh {cp} zigzag of %arg2 on %neighbor_21
      %needed_keys_26 = attn.needed_keys %part_24 for %part_25 lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
      %count_27 = attn.count %needed_keys_26
      %59 = arith.cmpi eq, %count_27, %count : index
      %60 = scf.if %59 -> (!attn.transfer) {
        %count_31 = attn.count %needed_keys_23
        %70 = attn.start %arg0, %arg0 to %neighbor_21, %count_31 along 2 from %neighbor_20 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
        scf.yield %70 : !attn.transfer
      } else {
        %70 = tensor.empty(%count_27) : tensor<1x4x?x16xf16>
        %71 = attn.take [%range_0, %needed_keys_26] of [%range_0, %part] ins(%arg0 : tensor<1x4x?x16xf16>) outs(%70 : tensor<1x4x?x16xf16>) -> tensor<1x4x?x16xf16>
        %count_31 = attn.count %needed_keys_23
        %72 = attn.start %71, %71 to %neighbor_21, %count_31 along 2 from %neighbor_20 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
        scf.yield %72 : !attn.transfer
      }
      %61 = arith.cmpi sle, %arg4, %8 : index
      %62 = arith.addi %13, %arg4 : index
      %63 = arith.select %61, %arg4, %62 : index
      %64 = arith.subi %c2, %63 : index
      %neighbor_28 = attn.neighbor @mesh over ["cp"] of %rank by %64
      %65 = arith.cmpi sgt, %arg4, %c0 : index
      %66 = arith.cmpi slt, %arg4, %11 : index
      %67 = arith.andi %65, %66 : i1
      %68 = arith.select %67, %arg2, %c0 : index
      %part_29 = attn.part @mesh {cp} zigzag of %68 on %neighbor_28
      %needed_keys_30 = attn.needed_keys %part_29 for %part lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
      %69 = attn.local_sdpa_partial accumulate queries [%range, %range_0, %part] keys [%range_0, %needed_keys_30] lengths [%arg2, %arg2] ins(%arg0, %49#0, %49#1 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>) outs(%arg5 : tensor<1x1x4x?x20xf32>) {group_size = 1 : i64, mask = #attn.mask<causal>, scale = 5.000000e-01 : f64} -> tensor<1x1x4x?x20xf32>
      scf.yield %69, %60 : tensor<1x1x4x?x20xf32>, !attn.transfer
    }
    %23:2 = attn.wait %22#1 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
    %24 = tensor.empty(%count) : tensor<1x4x?x16xf16>
    %25 = tensor.empty(%count) : tensor<1x4x?xf32>
    %26:2 = attn.merge ins(%22#0 : tensor<1x1x4x?x20xf32>) outs(%24, %25 : tensor<1x4x?x16xf16>, tensor<1x4x?xf32>) {scale = 5.000000e-01 : f64} -> tensor<1x4x?x16xf16>, tensor<1x4x?xf32>
    attn.check "the query length of operand 6" %arg3 in [%arg2, %arg2]
    %27 = scf.if %19 -> (!attn.transfer) {
      %count_20 = attn.count %needed_keys
      %49 = attn.start %arg0, %arg0 to %neighbor_1, %count_20 along 2 from %neighbor : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
      scf.yield %49 : !attn.transfer
    } else {
      %49 = tensor.empty(%count_6) : tensor<1x4x?x16xf16>
      %50 = attn.take [%range_0, %needed_keys_5] of [%range_0, %part] ins(%arg0 : tensor<1x4x?x16xf16>) outs(%49 : tensor<1x4x?x16xf16>) -> tensor<1x4x?x16xf16>
      %count_20 = attn.count %needed_keys
      %51 = attn.start %50, %50 to %neighbor_1, %count_20 along 2 from %neighbor : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
      scf.yield %51 : !attn.transfer
    }
    %28 = tensor.empty(%count) : tensor<1x4x?x16xf32>
    %29:2 = attn.local_sdpa_backward queries [%range, %range_0, %part] keys [%range_0, %part] lengths [%arg2, %arg2] ins(%arg0, %arg0, %arg0, %26#0, %26#1, %arg0 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?xf32>, tensor<1x4x?x16xf16>) dlse(%arg1 : tensor<1x4x?xf32>) dq(%28 : tensor<1x4x?x16xf32>) dv(%28 : tensor<1x4x?x16xf32>) {deterministic, group_size = 1 : i64, mask = #attn.mask<causal>, scale = 5.000000e-01 : f64} -> tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>
    %30 = arith.cmpi sge, %8, %c0 : index
    %31 = arith.select %30, %c0, %13 : index
    %32 = arith.subi %c2, %31 : index
    %neighbor_7 = attn.neighbor @mesh over ["cp"] of %rank by %32
    %neighbor_8 = attn.neighbor @mesh over ["cp"] of %rank by %31
    %part_9 = attn.part @mesh {cp} zigzag of %c0 on %neighbor_7
    %needed_keys_10 = attn.needed_keys %part_9 for %part lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
    %part_11 = attn.part @mesh {cp} zigzag of %c0 on %rank
    %part_12 = attn.part @mesh {cp} zigzag of %arg2 on %neighbor_8
    %needed_keys_13 = attn.needed_keys %part_11 for %part_12 lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
    %count_14 = attn.count %needed_keys_10
    %33 = tensor.empty(%count_14) : tensor<1x4x?x16xf32>
    %count_15 = attn.count %needed_keys_13
    %34 = attn.start %33 to %neighbor_7, %count_15 along 2 from %neighbor_8 : tensor<1x4x?x16xf32>
    %35:4 = scf.for %arg4 = %c1 to %11 step %c1 iter_args(%arg5 = %29#0, %arg6 = %29#1, %arg7 = %27, %arg8 = %34) -> (tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>, !attn.transfer, !attn.transfer) {
      %49:2 = attn.wait %arg7 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
      %50 = arith.addi %arg4, %c1 : index
      %51 = arith.cmpi sle, %50, %8 : index
      %52 = arith.addi %13, %50 : index
      %53 = arith.select %51, %50, %52 : index
      %54 = arith.subi %c2, %53 : index
      %neighbor_20 = attn.neighbor @mesh over ["cp"] of %rank by %54
      %neighbor_21 = attn.neighbor @mesh over ["cp"] of %rank by %53
      %55 = arith.cmpi sgt, %50, %c0 : index
      %56 = arith.cmpi slt, %50, %11 : index
      %57 = arith.andi %55, %56 : i1
      %58 = arith.select %57, %arg2, %c0 : index
      %part_22 = attn.part @mesh {cp} zigzag of %58 on %neighbor_20
      %needed_keys_23 = attn.needed_keys %part_22 for %part lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
      %part_24 = attn.part @mesh {cp} zigzag of %58 on %rank
      %part_25 = attn.part @mesh {cp} zigzag of %arg2 on %neighbor_21
      %needed_keys_26 = attn.needed_keys %part_24 for %part_25 lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
      %count_27 = attn.count %needed_keys_26
      %59 = arith.cmpi eq, %count_27, %count : index
      %60 = scf.if %59 -> (!attn.transfer) {
        %count_41 = attn.count %needed_keys_23
        %83 = attn.start %arg0, %arg0 to %neighbor_21, %count_41 along 2 from %neighbor_20 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
        scf.yield %83 : !attn.transfer
      } else {
        %83 = tensor.empty(%count_27) : tensor<1x4x?x16xf16>
        %84 = attn.take [%range_0, %needed_keys_26] of [%range_0, %part] ins(%arg0 : tensor<1x4x?x16xf16>) outs(%83 : tensor<1x4x?x16xf16>) -> tensor<1x4x?x16xf16>
        %count_41 = attn.count %needed_keys_23
        %85 = attn.start %84, %84 to %neighbor_21, %count_41 along 2 from %neighbor_20 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
        scf.yield %85 : !attn.transfer
      }
      %61 = arith.cmpi sle, %arg4, %8 : index
      %62 = arith.addi %13, %arg4 : index
      %63 = arith.select %61, %arg4, %62 : index
      %64 = arith.subi %c2, %63 : index
      %neighbor_28 = attn.neighbor @mesh over ["cp"] of %rank by %64
      %neighbor_29 = attn.neighbor @mesh over ["cp"] of %rank by %63
      %65 = arith.cmpi sgt, %arg4, %c0 : index
      %66 = arith.cmpi slt, %arg4, %11 : index
      %67 = arith.andi %65, %66 : i1
      %68 = arith.select %67, %arg2, %c0 : index
      %part_30 = attn.part @mesh {cp} zigzag of %68 on %neighbor_28
      %needed_keys_31 = attn.needed_keys %part_30 for %part lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
      %part_32 = attn.part @mesh {cp} zigzag of %68 on %rank
      %part_33 = attn.part @mesh {cp} zigzag of %arg2 on %neighbor_29
      %needed_keys_34 = attn.needed_keys %part_32 for %part_33 lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
      %count_35 = attn.count %needed_keys_31
      %69 = tensor.empty(%count_35) : tensor<1x4x?x16xf32>
      %70:2 = attn.local_sdpa_backward queries [%range, %range_0, %part] keys [%range_0, %needed_keys_31] lengths [%arg2, %arg2] ins(%arg0, %49#0, %49#1, %26#0, %26#1, %arg0 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?xf32>, tensor<1x4x?x16xf16>) dlse(%arg1 : tensor<1x4x?xf32>) dq(%28 : tensor<1x4x?x16xf32>) dv(%69 : tensor<1x4x?x16xf32>) {deterministic, group_size = 1 : i64, mask = #attn.mask<causal>, scale = 5.000000e-01 : f64} -> tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>
      %71 = attn.put add [%range_0, %part] of [%range_0, %part] ins(%70#0 : tensor<1x4x?x16xf32>) outs(%arg5 : tensor<1x4x?x16xf32>) -> tensor<1x4x?x16xf32>
      %72 = arith.subi %arg4, %c1 : index
      %73 = arith.cmpi sle, %72, %8 : index
      %74 = arith.addi %13, %72 : index
      %75 = arith.select %73, %72, %74 : index
      %neighbor_36 = attn.neighbor @mesh over ["cp"] of %rank by %75
      %76 = arith.cmpi sgt, %72, %c0 : index
      %77 = arith.cmpi slt, %72, %11 : index
      %78 = arith.andi %76, %77 : i1
      %79 = arith.select %78, %arg2, %c0 : index
      %part_37 = attn.part @mesh {cp} zigzag of %79 on %rank
      %part_38 = attn.part @mesh {cp} zigzag of %arg2 on %neighbor_36
      %needed_keys_39 = attn.needed_keys %part_37 for %part_38 lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
      %80 = attn.wait %arg8 : tensor<1x4x?x16xf32>
      %81 = attn.put add [%range_0, %needed_keys_39] of [%range_0, %part] ins(%80 : tensor<1x4x?x16xf32>) outs(%arg6 : tensor<1x4x?x16xf32>) -> tensor<1x4x?x16xf32>
      %count_40 = attn.count %needed_keys_34
      %82 = attn.start %70#1 to %neighbor_28, %count_40 along 2 from %neighbor_29 : tensor<1x4x?x16xf32>
      scf.yield %71, %81, %60, %82 : tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>, !attn.transfer, !attn.transfer
    }
    %36:2 = attn.wait %35#2 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>
    %37 = arith.subi %11, %c1 : index
    %38 = arith.cmpi sle, %37, %8 : index
    %39 = arith.addi %13, %37 : index
    %40 = arith.select %38, %37, %39 : index
    %neighbor_16 = attn.neighbor @mesh over ["cp"] of %rank by %40
    %41 = arith.cmpi sgt, %37, %c0 : index
    %42 = arith.cmpi slt, %37, %11 : index
    %43 = arith.andi %41, %42 : i1
    %44 = arith.select %43, %arg2, %c0 : index
    %part_17 = attn.part @mesh {cp} zigzag of %44 on %rank
    %part_18 = attn.part @mesh {cp} zigzag of %arg2 on %neighbor_16
    %needed_keys_19 = attn.needed_keys %part_17 for %part_18 lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
    %45 = attn.wait %35#3 : tensor<1x4x?x16xf32>
    %46 = attn.put add [%range_0, %needed_keys_19] of [%range_0, %part] ins(%45 : tensor<1x4x?x16xf32>) outs(%35#1 : tensor<1x4x?x16xf32>) -> tensor<1x4x?x16xf32>
    %47 = attn.take [%range_0, %part] of [%range_0, %part] ins(%35#0 : tensor<1x4x?x16xf32>) outs(%24 : tensor<1x4x?x16xf16>) -> tensor<1x4x?x16xf16>
    %48 = attn.take [%range_0, %part] of [%range_0, %part] ins(%46 : tensor<1x4x?x16xf32>) outs(%24 : tensor<1x4x?x16xf16>) -> tensor<1x4x?x16xf16>
    return %47, %48, %arg2, %arg2 : tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index
  }
  func.func @heads(%arg0: tensor<1x2x?x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x4x?x16xf16>}, %arg1: index) -> (tensor<1x2x?x16xf16> {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x4x?x16xf16>}, index) attributes {attn.partitioned} {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %rank = attn.rank
    %range = attn.range %c1
    %part = attn.part @mesh {cp} of %c4 on %rank
    %range_0 = attn.range %arg1
    %0 = tensor.empty(%arg1) : tensor<1x2x?x16xf16>
    %1 = tensor.empty(%arg1) : tensor<1x2x?xf32>
    %2:2 = attn.local_sdpa queries [%range, %part, %range_0] keys [%part, %range_0] lengths [%arg1, %arg1] ins(%arg0, %arg0, %arg0 : tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>) outs(%0, %1 : tensor<1x2x?x16xf16>, tensor<1x2x?xf32>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x2x?x16xf16>, tensor<1x2x?xf32>
    %3 = attn.local_sdpa_backward queries [%range, %part, %range_0] keys [%part, %range_0] lengths [%arg1, %arg1] ins(%arg0, %arg0, %arg0, %2#0, %2#1, %arg0 : tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?xf32>, tensor<1x2x?x16xf16>) dk(%0 : tensor<1x2x?x16xf16>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x2x?x16xf16>
    return %3, %arg1 : tensor<1x2x?x16xf16>, index
  }
}

