module {
  attn.mesh @mesh <cp = 2, tp = 2>
  func.func @main(%arg0: tensor<?x32x?x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x64x?x64xbf16>}, %arg1: tensor<?x4x?x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x8x?x64xbf16>}, %arg2: tensor<?x4x?x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x8x?x64xbf16>}, %arg3: tensor<32xf32> {attn.sharding = #attn.sharding<@mesh, [{tp}]>, attn.whole_type = tensor<64xf32>}, %arg4: tensor<?x32x?x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x64x?x64xbf16>}, %arg5: index, %arg6: index, %arg7: index, %arg8: index, %arg9: index, %arg10: index, %arg11: index, %arg12: index) -> (tensor<?x32x?x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x64x?x64xbf16>}, tensor<?x32x?x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x64x?x64xbf16>}, tensor<?x4x?x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x8x?x64xbf16>}, tensor<?x4x?x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x8x?x64xbf16>}, tensor<32xf32> {attn.sharding = #attn.sharding<@mesh, [{tp}]>, attn.whole_type = tensor<64xf32>}, index, index, index, index, index, index, index, index) attributes {attn.partitioned} {
    %c64 = arith.constant 64 : index
    %c8 = arith.constant 8 : index
    %c0 = arith.constant 0 : index
    %rank = attn.rank
    attn.check "the batch size of operand 1" %arg7 in [%arg5, %arg5]
    attn.check "the batch size of operand 2" %arg9 in [%arg5, %arg5]
    attn.check "the key length of operand 2" %arg10 in [%arg8, %arg8]
    %range = attn.range %arg5
    %part = attn.part @mesh {tp} of %c64 on %rank
    %part_0 = attn.part @mesh {cp} of %arg6 on %rank
    %part_1 = attn.part @mesh {tp} of %c8 on %rank
    %part_2 = attn.part @mesh {cp} of %arg8 on %rank
    %count = attn.count %part_0
    %0 = tensor.empty(%arg5, %count) : tensor<1x?x32x?x68xf32>
    %1 = attn.zeros outs(%0 : tensor<1x?x32x?x68xf32>) -> tensor<1x?x32x?x68xf32>
    %c2 = arith.constant 2 : index
    %c1 = arith.constant 1 : index
    %c1_3 = arith.constant 1 : index
    %2 = arith.addi %arg8, %c1_3 : index
    %c2_4 = arith.constant 2 : index
    %3 = arith.divui %2, %c2_4 : index
    %c1_5 = arith.constant 1 : index
    %4 = arith.maxsi %3, %c1_5 : index
    %5 = arith.cmpi eq, %arg6, %arg8 : index
    %c127 = arith.constant 127 : index
    %c1_6 = arith.constant 1 : index
    %6 = arith.subi %4, %c1_6 : index
    %7 = arith.addi %6, %c127 : index
    %8 = arith.divui %7, %4 : index
    %9 = arith.minsi %8, %c1 : index
    %10 = arith.select %5, %9, %c1 : index
    %11 = arith.cmpi eq, %arg6, %arg8 : index
    %c1_7 = arith.constant 1 : index
    %12 = arith.subi %4, %c1_7 : index
    %13 = arith.divui %12, %4 : index
    %14 = arith.minsi %13, %c1 : index
    %15 = arith.select %11, %14, %c1 : index
    %c1_8 = arith.constant 1 : index
    %16 = arith.addi %10, %c1_8 : index
    %17 = arith.addi %16, %15 : index
    %18 = arith.minsi %17, %c2 : index
    %c1_9 = arith.constant 1 : index
    %19 = arith.cmpi sge, %10, %c1_9 : index
    %c2_10 = arith.constant 2 : index
    %20 = arith.subi %c2_10, %18 : index
    %21 = arith.addi %20, %c1_9 : index
    %22 = arith.select %19, %c1_9, %21 : index
    %c2_11 = arith.constant 2 : index
    %23 = arith.subi %c2_11, %22 : index
    %neighbor = attn.neighbor @mesh over ["cp"] of %rank by %23
    %neighbor_12 = attn.neighbor @mesh over ["cp"] of %rank by %22
    %24 = arith.cmpi sgt, %18, %c1_9 : index
    %c0_13 = arith.constant 0 : index
    %25 = arith.select %24, %arg8, %c0_13 : index
    %part_14 = attn.part @mesh {cp} of %25 on %neighbor
    %needed_keys = attn.needed_keys %part_14 for %part_0 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
    %part_15 = attn.part @mesh {cp} of %25 on %rank
    %part_16 = attn.part @mesh {cp} of %arg6 on %neighbor_12
    %needed_keys_17 = attn.needed_keys %part_15 for %part_16 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
    %count_18 = attn.count %needed_keys_17
    %count_19 = attn.count %part_2
    %26 = arith.cmpi eq, %count_18, %count_19 : index
    %27 = scf.if %26 -> (!attn.transfer) {
      %count_83 = attn.count %needed_keys
      %95 = attn.start %arg1, %arg2 to %neighbor_12, %count_83 along 2 from %neighbor : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
      scf.yield %95 : !attn.transfer
    } else {
      %count_83 = attn.count %range
      %count_84 = attn.count %needed_keys_17
      %95 = tensor.empty(%count_83, %count_84) : tensor<?x4x?x64xbf16>
      %96 = attn.take [%part_1, %needed_keys_17] of [%part_1, %part_2] ins(%arg1 : tensor<?x4x?x64xbf16>) outs(%95 : tensor<?x4x?x64xbf16>) -> tensor<?x4x?x64xbf16>
      %count_85 = attn.count %range
      %count_86 = attn.count %needed_keys_17
      %97 = tensor.empty(%count_85, %count_86) : tensor<?x4x?x64xbf16>
      %98 = attn.take [%part_1, %needed_keys_17] of [%part_1, %part_2] ins(%arg2 : tensor<?x4x?x64xbf16>) outs(%97 : tensor<?x4x?x64xbf16>) -> tensor<?x4x?x64xbf16>
      %count_87 = attn.count %needed_keys
      %99 = attn.start %96, %98 to %neighbor_12, %count_87 along 2 from %neighbor : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
      scf.yield %99 : !attn.transfer
    }
    %28 = attn.local_sdpa_partial accumulate queries [%range, %part, %part_0] keys [%part_1, %part_2] lengths [%arg6, %arg8] ins(%arg0, %arg1, %arg2 : tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>) outs(%1 : tensor<1x?x32x?x68xf32>) {group_size = 8 : i64, mask = #attn.mask<causal, window = [127, 0]>, scale = 1.250000e-01 : f64} -> tensor<1x?x32x?x68xf32>
    %c1_20 = arith.constant 1 : index
    %c1_21 = arith.constant 1 : index
    %29:2 = scf.for %arg13 = %c1_20 to %18 step %c1_21 iter_args(%arg14 = %28, %arg15 = %27) -> (tensor<1x?x32x?x68xf32>, !attn.transfer) {
      %95:2 = attn.wait %arg15 : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
      %c1_83 = arith.constant 1 : index
      %96 = arith.addi %arg13, %c1_83 : index
      %97 = arith.cmpi sle, %96, %10 : index
      %c2_84 = arith.constant 2 : index
      %98 = arith.subi %c2_84, %18 : index
      %99 = arith.addi %98, %96 : index
      %100 = arith.select %97, %96, %99 : index
      %c2_85 = arith.constant 2 : index
      %101 = arith.subi %c2_85, %100 : index
      %neighbor_86 = attn.neighbor @mesh over ["cp"] of %rank by %101
      %neighbor_87 = attn.neighbor @mesh over ["cp"] of %rank by %100
      %c0_88 = arith.constant 0 : index
      %102 = arith.cmpi sgt, %96, %c0_88 : index
      %103 = arith.cmpi slt, %96, %18 : index
      %104 = arith.andi %102, %103 : i1
      %c0_89 = arith.constant 0 : index
      %105 = arith.select %104, %arg8, %c0_89 : index
      %part_90 = attn.part @mesh {cp} of %105 on %neighbor_86
      %needed_keys_91 = attn.needed_keys %part_90 for %part_0 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
      %part_92 = attn.part @mesh {cp} of %105 on %rank
      %part_93 = attn.part @mesh {cp} of %arg6 on %neighbor_87
      %needed_keys_94 = attn.needed_keys %part_92 for %part_93 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
      %count_95 = attn.count %needed_keys_94
      %count_96 = attn.count %part_2
      %106 = arith.cmpi eq, %count_95, %count_96 : index
      %107 = scf.if %106 -> (!attn.transfer) {
        %count_104 = attn.count %needed_keys_91
        %118 = attn.start %arg1, %arg2 to %neighbor_87, %count_104 along 2 from %neighbor_86 : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
        scf.yield %118 : !attn.transfer
      } else {
        %count_104 = attn.count %range
        %count_105 = attn.count %needed_keys_94
        %118 = tensor.empty(%count_104, %count_105) : tensor<?x4x?x64xbf16>
        %119 = attn.take [%part_1, %needed_keys_94] of [%part_1, %part_2] ins(%arg1 : tensor<?x4x?x64xbf16>) outs(%118 : tensor<?x4x?x64xbf16>) -> tensor<?x4x?x64xbf16>
        %count_106 = attn.count %range
        %count_107 = attn.count %needed_keys_94
        %120 = tensor.empty(%count_106, %count_107) : tensor<?x4x?x64xbf16>
        %121 = attn.take [%part_1, %needed_keys_94] of [%part_1, %part_2] ins(%arg2 : tensor<?x4x?x64xbf16>) outs(%120 : tensor<?x4x?x64xbf16>) -> tensor<?x4x?x64xbf16>
        %count_108 = attn.count %needed_keys_91
        %122 = attn.start %119, %121 to %neighbor_87, %count_108 along 2 from %neighbor_86 : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
        scf.yield %122 : !attn.transfer
      }
      %108 = arith.cmpi sle, %arg13, %10 : index
      %c2_97 = arith.constant 2 : index
      %109 = arith.subi %c2_97, %18 : index
      %110 = arith.addi %109, %arg13 : index
      %111 = arith.select %108, %arg13, %110 : index
      %c2_98 = arith.constant 2 : index
      %112 = arith.subi %c2_98, %111 : index
      %neighbor_99 = attn.neighbor @mesh over ["cp"] of %rank by %112
      %c0_100 = arith.constant 0 : index
      %113 = arith.cmpi sgt, %arg13, %c0_100 : index
      %114 = arith.cmpi slt, %arg13, %18 : index
      %115 = arith.andi %113, %114 : i1
      %c0_101 = arith.constant 0 : index
      %116 = arith.select %115, %arg8, %c0_101 : index
      %part_102 = attn.part @mesh {cp} of %116 on %neighbor_99
      %needed_keys_103 = attn.needed_keys %part_102 for %part_0 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
      %117 = attn.local_sdpa_partial accumulate queries [%range, %part, %part_0] keys [%part_1, %needed_keys_103] lengths [%arg6, %arg8] ins(%arg0, %95#0, %95#1 : tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>) outs(%arg14 : tensor<1x?x32x?x68xf32>) {group_size = 8 : i64, mask = #attn.mask<causal, window = [127, 0]>, scale = 1.250000e-01 : f64} -> tensor<1x?x32x?x68xf32>
      scf.yield %117, %107 : tensor<1x?x32x?x68xf32>, !attn.transfer
    }
    %30:2 = attn.wait %29#1 : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
    %count_22 = attn.count %part_0
    %31 = tensor.empty(%arg5, %count_22) : tensor<?x32x?x64xbf16>
    %count_23 = attn.count %part_0
    %32 = tensor.empty(%arg5, %count_23) : tensor<?x32x?xf32>
    %33:2 = attn.merge ins(%29#0 : tensor<1x?x32x?x68xf32>) sinks(%arg3 : tensor<32xf32>) outs(%31, %32 : tensor<?x32x?x64xbf16>, tensor<?x32x?xf32>) {scale = 1.250000e-01 : f64} -> tensor<?x32x?x64xbf16>, tensor<?x32x?xf32>
    attn.check "the batch size of operand 1" %arg7 in [%arg5, %arg5]
    attn.check "the batch size of operand 2" %arg9 in [%arg5, %arg5]
    attn.check "the key length of operand 2" %arg10 in [%arg8, %arg8]
    attn.check "the batch size of operand 5" %arg11 in [%arg5, %arg5]
    attn.check "the query length of operand 5" %arg12 in [%arg6, %arg6]
    %34 = tensor.empty() : tensor<32xf32>
    %35 = attn.local_row_backward ins(%33#0, %33#1, %arg4 : tensor<?x32x?x64xbf16>, tensor<?x32x?xf32>, tensor<?x32x?x64xbf16>) sinks(%arg3 : tensor<32xf32>) outs(%34 : tensor<32xf32>) -> tensor<32xf32>
    %c2_24 = arith.constant 2 : index
    %c1_25 = arith.constant 1 : index
    %c1_26 = arith.constant 1 : index
    %36 = arith.addi %arg8, %c1_26 : index
    %c2_27 = arith.constant 2 : index
    %37 = arith.divui %36, %c2_27 : index
    %c1_28 = arith.constant 1 : index
    %38 = arith.maxsi %37, %c1_28 : index
    %39 = arith.cmpi eq, %arg6, %arg8 : index
    %c127_29 = arith.constant 127 : index
    %c1_30 = arith.constant 1 : index
    %40 = arith.subi %38, %c1_30 : index
    %41 = arith.addi %40, %c127_29 : index
    %42 = arith.divui %41, %38 : index
    %43 = arith.minsi %42, %c1_25 : index
    %44 = arith.select %39, %43, %c1_25 : index
    %45 = arith.cmpi eq, %arg6, %arg8 : index
    %c1_31 = arith.constant 1 : index
    %46 = arith.subi %38, %c1_31 : index
    %47 = arith.divui %46, %38 : index
    %48 = arith.minsi %47, %c1_25 : index
    %49 = arith.select %45, %48, %c1_25 : index
    %c1_32 = arith.constant 1 : index
    %50 = arith.addi %44, %c1_32 : index
    %51 = arith.addi %50, %49 : index
    %52 = arith.minsi %51, %c2_24 : index
    %c1_33 = arith.constant 1 : index
    %53 = arith.cmpi sge, %44, %c1_33 : index
    %c2_34 = arith.constant 2 : index
    %54 = arith.subi %c2_34, %52 : index
    %55 = arith.addi %54, %c1_33 : index
    %56 = arith.select %53, %c1_33, %55 : index
    %c2_35 = arith.constant 2 : index
    %57 = arith.subi %c2_35, %56 : index
    %neighbor_36 = attn.neighbor @mesh over ["cp"] of %rank by %57
    %neighbor_37 = attn.neighbor @mesh over ["cp"] of %rank by %56
    %58 = arith.cmpi sgt, %52, %c1_33 : index
    %c0_38 = arith.constant 0 : index
    %59 = arith.select %58, %arg8, %c0_38 : index
    %part_39 = attn.part @mesh {cp} of %59 on %neighbor_36
    %needed_keys_40 = attn.needed_keys %part_39 for %part_0 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
    %part_41 = attn.part @mesh {cp} of %59 on %rank
    %part_42 = attn.part @mesh {cp} of %arg6 on %neighbor_37
    %needed_keys_43 = attn.needed_keys %part_41 for %part_42 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
    %count_44 = attn.count %needed_keys_43
    %count_45 = attn.count %part_2
    %60 = arith.cmpi eq, %count_44, %count_45 : index
    %61 = scf.if %60 -> (!attn.transfer) {
      %count_83 = attn.count %needed_keys_40
      %95 = attn.start %arg1, %arg2 to %neighbor_37, %count_83 along 2 from %neighbor_36 : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
      scf.yield %95 : !attn.transfer
    } else {
      %count_83 = attn.count %range
      %count_84 = attn.count %needed_keys_43
      %95 = tensor.empty(%count_83, %count_84) : tensor<?x4x?x64xbf16>
      %96 = attn.take [%part_1, %needed_keys_43] of [%part_1, %part_2] ins(%arg1 : tensor<?x4x?x64xbf16>) outs(%95 : tensor<?x4x?x64xbf16>) -> tensor<?x4x?x64xbf16>
      %count_85 = attn.count %range
      %count_86 = attn.count %needed_keys_43
      %97 = tensor.empty(%count_85, %count_86) : tensor<?x4x?x64xbf16>
      %98 = attn.take [%part_1, %needed_keys_43] of [%part_1, %part_2] ins(%arg2 : tensor<?x4x?x64xbf16>) outs(%97 : tensor<?x4x?x64xbf16>) -> tensor<?x4x?x64xbf16>
      %count_87 = attn.count %needed_keys_40
      %99 = attn.start %96, %98 to %neighbor_37, %count_87 along 2 from %neighbor_36 : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
      scf.yield %99 : !attn.transfer
    }
    %count_46 = attn.count %range
    %count_47 = attn.count %part_0
    %62 = tensor.empty(%count_46, %count_47) : tensor<?x32x?x64xf32>
    %count_48 = attn.count %range
    %count_49 = attn.count %part_2
    %63 = tensor.empty(%count_48, %count_49) : tensor<?x4x?x64xf32>
    %count_50 = attn.count %range
    %count_51 = attn.count %part_2
    %64 = tensor.empty(%count_50, %count_51) : tensor<?x4x?x64xf32>
    %65:3 = attn.local_sdpa_backward queries [%range, %part, %part_0] keys [%part_1, %part_2] lengths [%arg6, %arg8] ins(%arg0, %arg1, %arg2, %33#0, %33#1, %arg4 : tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x32x?x64xbf16>, tensor<?x32x?xf32>, tensor<?x32x?x64xbf16>) dq(%62 : tensor<?x32x?x64xf32>) dk(%63 : tensor<?x4x?x64xf32>) dv(%64 : tensor<?x4x?x64xf32>) {group_size = 8 : i64, mask = #attn.mask<causal, window = [127, 0]>, scale = 1.250000e-01 : f64} -> tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>
    %66 = arith.cmpi sge, %44, %c0 : index
    %c2_52 = arith.constant 2 : index
    %67 = arith.subi %c2_52, %52 : index
    %68 = arith.select %66, %c0, %67 : index
    %c2_53 = arith.constant 2 : index
    %69 = arith.subi %c2_53, %68 : index
    %neighbor_54 = attn.neighbor @mesh over ["cp"] of %rank by %69
    %neighbor_55 = attn.neighbor @mesh over ["cp"] of %rank by %68
    %c0_56 = arith.constant 0 : index
    %part_57 = attn.part @mesh {cp} of %c0_56 on %neighbor_54
    %needed_keys_58 = attn.needed_keys %part_57 for %part_0 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
    %part_59 = attn.part @mesh {cp} of %c0_56 on %rank
    %part_60 = attn.part @mesh {cp} of %arg6 on %neighbor_55
    %needed_keys_61 = attn.needed_keys %part_59 for %part_60 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
    %count_62 = attn.count %range
    %count_63 = attn.count %needed_keys_58
    %70 = tensor.empty(%count_62, %count_63) : tensor<?x4x?x64xf32>
    %count_64 = attn.count %range
    %count_65 = attn.count %needed_keys_58
    %71 = tensor.empty(%count_64, %count_65) : tensor<?x4x?x64xf32>
    %count_66 = attn.count %needed_keys_61
    %72 = attn.start %70, %71 to %neighbor_54, %count_66 along 2 from %neighbor_55 : tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>
    %c1_67 = arith.constant 1 : index
    %c1_68 = arith.constant 1 : index
    %73:5 = scf.for %arg13 = %c1_67 to %52 step %c1_68 iter_args(%arg14 = %65#0, %arg15 = %65#1, %arg16 = %65#2, %arg17 = %61, %arg18 = %72) -> (tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, !attn.transfer, !attn.transfer) {
      %95:2 = attn.wait %arg17 : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
      %c1_83 = arith.constant 1 : index
      %96 = arith.addi %arg13, %c1_83 : index
      %97 = arith.cmpi sle, %96, %44 : index
      %c2_84 = arith.constant 2 : index
      %98 = arith.subi %c2_84, %52 : index
      %99 = arith.addi %98, %96 : index
      %100 = arith.select %97, %96, %99 : index
      %c2_85 = arith.constant 2 : index
      %101 = arith.subi %c2_85, %100 : index
      %neighbor_86 = attn.neighbor @mesh over ["cp"] of %rank by %101
      %neighbor_87 = attn.neighbor @mesh over ["cp"] of %rank by %100
      %c0_88 = arith.constant 0 : index
      %102 = arith.cmpi sgt, %96, %c0_88 : index
      %103 = arith.cmpi slt, %96, %52 : index
      %104 = arith.andi %102, %103 : i1
      %c0_89 = arith.constant 0 : index
      %105 = arith.select %104, %arg8, %c0_89 : index
      %part_90 = attn.part @mesh {cp} of %105 on %neighbor_86
      %needed_keys_91 = attn.needed_keys %part_90 for %part_0 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
      %part_92 = attn.part @mesh {cp} of %105 on %rank
      %part_93 = attn.part @mesh {cp} of %arg6 on %neighbor_87
      %needed_keys_94 = attn.needed_keys %part_92 for %part_93 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
      %count_95 = attn.count %needed_keys_94
      %count_96 = attn.count %part_2
      %106 = arith.cmpi eq, %count_95, %count_96 : index
      %107 = scf.if %106 -> (!attn.transfer) {
        %count_123 = attn.count %needed_keys_91
        %135 = attn.start %arg1, %arg2 to %neighbor_87, %count_123 along 2 from %neighbor_86 : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
        scf.yield %135 : !attn.transfer
      } else {
        %count_123 = attn.count %range
        %count_124 = attn.count %needed_keys_94
        %135 = tensor.empty(%count_123, %count_124) : tensor<?x4x?x64xbf16>
        %136 = attn.take [%part_1, %needed_keys_94] of [%part_1, %part_2] ins(%arg1 : tensor<?x4x?x64xbf16>) outs(%135 : tensor<?x4x?x64xbf16>) -> tensor<?x4x?x64xbf16>
        %count_125 = attn.count %range
        %count_126 = attn.count %needed_keys_94
        %137 = tensor.empty(%count_125, %count_126) : tensor<?x4x?x64xbf16>
        %138 = attn.take [%part_1, %needed_keys_94] of [%part_1, %part_2] ins(%arg2 : tensor<?x4x?x64xbf16>) outs(%137 : tensor<?x4x?x64xbf16>) -> tensor<?x4x?x64xbf16>
        %count_127 = attn.count %needed_keys_91
        %139 = attn.start %136, %138 to %neighbor_87, %count_127 along 2 from %neighbor_86 : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
        scf.yield %139 : !attn.transfer
      }
      %108 = arith.cmpi sle, %arg13, %44 : index
      %c2_97 = arith.constant 2 : index
      %109 = arith.subi %c2_97, %52 : index
      %110 = arith.addi %109, %arg13 : index
      %111 = arith.select %108, %arg13, %110 : index
      %c2_98 = arith.constant 2 : index
      %112 = arith.subi %c2_98, %111 : index
      %neighbor_99 = attn.neighbor @mesh over ["cp"] of %rank by %112
      %neighbor_100 = attn.neighbor @mesh over ["cp"] of %rank by %111
      %c0_101 = arith.constant 0 : index
      %113 = arith.cmpi sgt, %arg13, %c0_101 : index
      %114 = arith.cmpi slt, %arg13, %52 : index
      %115 = arith.andi %113, %114 : i1
      %c0_102 = arith.constant 0 : index
      %116 = arith.select %115, %arg8, %c0_102 : index
      %part_103 = attn.part @mesh {cp} of %116 on %neighbor_99
      %needed_keys_104 = attn.needed_keys %part_103 for %part_0 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
      %part_105 = attn.part @mesh {cp} of %116 on %rank
      %part_106 = attn.part @mesh {cp} of %arg6 on %neighbor_100
      %needed_keys_107 = attn.needed_keys %part_105 for %part_106 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
      %count_108 = attn.count %range
      %count_109 = attn.count %part_0
      %117 = tensor.empty(%count_108, %count_109) : tensor<?x32x?x64xf32>
      %count_110 = attn.count %range
      %count_111 = attn.count %needed_keys_104
      %118 = tensor.empty(%count_110, %count_111) : tensor<?x4x?x64xf32>
      %count_112 = attn.count %range
      %count_113 = attn.count %needed_keys_104
      %119 = tensor.empty(%count_112, %count_113) : tensor<?x4x?x64xf32>
      %120:3 = attn.local_sdpa_backward queries [%range, %part, %part_0] keys [%part_1, %needed_keys_104] lengths [%arg6, %arg8] ins(%arg0, %95#0, %95#1, %33#0, %33#1, %arg4 : tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x32x?x64xbf16>, tensor<?x32x?xf32>, tensor<?x32x?x64xbf16>) dq(%117 : tensor<?x32x?x64xf32>) dk(%118 : tensor<?x4x?x64xf32>) dv(%119 : tensor<?x4x?x64xf32>) {group_size = 8 : i64, mask = #attn.mask<causal, window = [127, 0]>, scale = 1.250000e-01 : f64} -> tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>
      %121 = attn.put add [%part, %part_0] of [%part, %part_0] ins(%120#0 : tensor<?x32x?x64xf32>) outs(%arg14 : tensor<?x32x?x64xf32>) -> tensor<?x32x?x64xf32>
      %c1_114 = arith.constant 1 : index
      %122 = arith.subi %arg13, %c1_114 : index
      %123 = arith.cmpi sle, %122, %44 : index
      %c2_115 = arith.constant 2 : index
      %124 = arith.subi %c2_115, %52 : index
      %125 = arith.addi %124, %122 : index
      %126 = arith.select %123, %122, %125 : index
      %neighbor_116 = attn.neighbor @mesh over ["cp"] of %rank by %126
      %c0_117 = arith.constant 0 : index
      %127 = arith.cmpi sgt, %122, %c0_117 : index
      %128 = arith.cmpi slt, %122, %52 : index
      %129 = arith.andi %127, %128 : i1
      %c0_118 = arith.constant 0 : index
      %130 = arith.select %129, %arg8, %c0_118 : index
      %part_119 = attn.part @mesh {cp} of %130 on %rank
      %part_120 = attn.part @mesh {cp} of %arg6 on %neighbor_116
      %needed_keys_121 = attn.needed_keys %part_119 for %part_120 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
      %131:2 = attn.wait %arg18 : tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>
      %132 = attn.put add [%part_1, %needed_keys_121] of [%part_1, %part_2] ins(%131#0 : tensor<?x4x?x64xf32>) outs(%arg15 : tensor<?x4x?x64xf32>) -> tensor<?x4x?x64xf32>
      %133 = attn.put add [%part_1, %needed_keys_121] of [%part_1, %part_2] ins(%131#1 : tensor<?x4x?x64xf32>) outs(%arg16 : tensor<?x4x?x64xf32>) -> tensor<?x4x?x64xf32>
      %count_122 = attn.count %needed_keys_107
      %134 = attn.start %120#1, %120#2 to %neighbor_99, %count_122 along 2 from %neighbor_100 : tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>
      scf.yield %121, %132, %133, %107, %134 : tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, !attn.transfer, !attn.transfer
    }
    %74:2 = attn.wait %73#3 : tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>
    %c1_69 = arith.constant 1 : index
    %75 = arith.subi %52, %c1_69 : index
    %76 = arith.cmpi sle, %75, %44 : index
    %c2_70 = arith.constant 2 : index
    %77 = arith.subi %c2_70, %52 : index
    %78 = arith.addi %77, %75 : index
    %79 = arith.select %76, %75, %78 : index
    %neighbor_71 = attn.neighbor @mesh over ["cp"] of %rank by %79
    %c0_72 = arith.constant 0 : index
    %80 = arith.cmpi sgt, %75, %c0_72 : index
    %81 = arith.cmpi slt, %75, %52 : index
    %82 = arith.andi %80, %81 : i1
    %c0_73 = arith.constant 0 : index
    %83 = arith.select %82, %arg8, %c0_73 : index
    %part_74 = attn.part @mesh {cp} of %83 on %rank
    %part_75 = attn.part @mesh {cp} of %arg6 on %neighbor_71
    %needed_keys_76 = attn.needed_keys %part_74 for %part_75 lengths [%arg6, %arg8] {mask = #attn.mask<causal, window = [127, 0]>}
    %84:2 = attn.wait %73#4 : tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>
    %85 = attn.put add [%part_1, %needed_keys_76] of [%part_1, %part_2] ins(%84#0 : tensor<?x4x?x64xf32>) outs(%73#1 : tensor<?x4x?x64xf32>) -> tensor<?x4x?x64xf32>
    %86 = attn.put add [%part_1, %needed_keys_76] of [%part_1, %part_2] ins(%84#1 : tensor<?x4x?x64xf32>) outs(%73#2 : tensor<?x4x?x64xf32>) -> tensor<?x4x?x64xf32>
    %count_77 = attn.count %range
    %count_78 = attn.count %part_0
    %87 = tensor.empty(%count_77, %count_78) : tensor<?x32x?x64xbf16>
    %88 = attn.take [%part, %part_0] of [%part, %part_0] ins(%73#0 : tensor<?x32x?x64xf32>) outs(%87 : tensor<?x32x?x64xbf16>) -> tensor<?x32x?x64xbf16>
    %count_79 = attn.count %range
    %count_80 = attn.count %part_2
    %89 = tensor.empty(%count_79, %count_80) : tensor<?x4x?x64xbf16>
    %90 = attn.take [%part_1, %part_2] of [%part_1, %part_2] ins(%85 : tensor<?x4x?x64xf32>) outs(%89 : tensor<?x4x?x64xbf16>) -> tensor<?x4x?x64xbf16>
    %count_81 = attn.count %range
    %count_82 = attn.count %part_2
    %91 = tensor.empty(%count_81, %count_82) : tensor<?x4x?x64xbf16>
    %92 = attn.take [%part_1, %part_2] of [%part_1, %part_2] ins(%86 : tensor<?x4x?x64xf32>) outs(%91 : tensor<?x4x?x64xbf16>) -> tensor<?x4x?x64xbf16>
    %93 = tensor.empty() : tensor<32xf32>
    %94 = attn.all_reduce @mesh over ["cp"] ins(%35 : tensor<32xf32>) outs(%93 : tensor<32xf32>) -> tensor<32xf32>
    return %33#0, %88, %90, %92, %94, %arg5, %arg6, %arg5, %arg6, %arg5, %arg8, %arg5, %arg8 : tensor<?x32x?x64xbf16>, tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<32xf32>, index, index, index, index, index, index, index, index
  }
}

