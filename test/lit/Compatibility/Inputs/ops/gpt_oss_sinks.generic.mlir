"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["cp", "tp"], axis_sizes = array<i64: 2, 2>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x64x?x64xbf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x8x?x64xbf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x8x?x64xbf16>}, {attn.sharding = #attn.sharding<@mesh, [{tp}]>, attn.whole_type = tensor<64xf32>}, {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x64x?x64xbf16>}, {}, {}, {}, {}, {}, {}, {}, {}], function_type = (tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<32xf32>, tensor<?x32x?x64xbf16>, index, index, index, index, index, index, index, index) -> (tensor<?x32x?x64xbf16>, tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<32xf32>, index, index, index, index, index, index, index, index), res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x64x?x64xbf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x64x?x64xbf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x8x?x64xbf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>, attn.whole_type = tensor<?x8x?x64xbf16>}, {attn.sharding = #attn.sharding<@mesh, [{tp}]>, attn.whole_type = tensor<64xf32>}, {}, {}, {}, {}, {}, {}, {}, {}], sym_name = "main"}> ({
  ^bb0(%arg0: tensor<?x32x?x64xbf16>, %arg1: tensor<?x4x?x64xbf16>, %arg2: tensor<?x4x?x64xbf16>, %arg3: tensor<32xf32>, %arg4: tensor<?x32x?x64xbf16>, %arg5: index, %arg6: index, %arg7: index, %arg8: index, %arg9: index, %arg10: index, %arg11: index, %arg12: index):
    %0 = "arith.constant"() <{value = 64 : index}> : () -> index
    %1 = "arith.constant"() <{value = 8 : index}> : () -> index
    %2 = "arith.constant"() <{value = 0 : index}> : () -> index
    %3 = "attn.rank"() : () -> index
    "attn.check"(%arg7, %arg5, %arg5) <{subject = "the batch size of operand 1"}> : (index, index, index) -> ()
    "attn.check"(%arg9, %arg5, %arg5) <{subject = "the batch size of operand 2"}> : (index, index, index) -> ()
    "attn.check"(%arg10, %arg8, %arg8) <{subject = "the key length of operand 2"}> : (index, index, index) -> ()
    %4 = "attn.range"(%arg5) : (index) -> !attn.index_set
    %5 = "attn.part"(%0, %3) <{mesh = @mesh, split = #attn.split<{tp}>}> : (index, index) -> !attn.index_set
    %6 = "attn.part"(%arg6, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %7 = "attn.part"(%1, %3) <{mesh = @mesh, split = #attn.split<{tp}>}> : (index, index) -> !attn.index_set
    %8 = "attn.part"(%arg8, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %9 = "attn.count"(%6) : (!attn.index_set) -> index
    %10 = "tensor.empty"(%arg5, %9) : (index, index) -> tensor<1x?x32x?x68xf32>
    %11 = "attn.zeros"(%10) : (tensor<1x?x32x?x68xf32>) -> tensor<1x?x32x?x68xf32>
    %12 = "arith.constant"() <{value = 2 : index}> : () -> index
    %13 = "arith.constant"() <{value = 1 : index}> : () -> index
    %14 = "arith.constant"() <{value = 1 : index}> : () -> index
    %15 = "arith.addi"(%arg8, %14) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %16 = "arith.constant"() <{value = 2 : index}> : () -> index
    %17 = "arith.divui"(%15, %16) : (index, index) -> index
    %18 = "arith.constant"() <{value = 1 : index}> : () -> index
    %19 = "arith.maxsi"(%17, %18) : (index, index) -> index
    %20 = "arith.cmpi"(%arg6, %arg8) <{predicate = 0 : i64}> : (index, index) -> i1
    %21 = "arith.constant"() <{value = 127 : index}> : () -> index
    %22 = "arith.constant"() <{value = 1 : index}> : () -> index
    %23 = "arith.subi"(%19, %22) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %24 = "arith.addi"(%23, %21) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %25 = "arith.divui"(%24, %19) : (index, index) -> index
    %26 = "arith.minsi"(%25, %13) : (index, index) -> index
    %27 = "arith.select"(%20, %26, %13) : (i1, index, index) -> index
    %28 = "arith.cmpi"(%arg6, %arg8) <{predicate = 0 : i64}> : (index, index) -> i1
    %29 = "arith.constant"() <{value = 1 : index}> : () -> index
    %30 = "arith.subi"(%19, %29) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %31 = "arith.divui"(%30, %19) : (index, index) -> index
    %32 = "arith.minsi"(%31, %13) : (index, index) -> index
    %33 = "arith.select"(%28, %32, %13) : (i1, index, index) -> index
    %34 = "arith.constant"() <{value = 1 : index}> : () -> index
    %35 = "arith.addi"(%27, %34) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %36 = "arith.addi"(%35, %33) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %37 = "arith.minsi"(%36, %12) : (index, index) -> index
    %38 = "arith.constant"() <{value = 1 : index}> : () -> index
    %39 = "arith.cmpi"(%27, %38) <{predicate = 5 : i64}> : (index, index) -> i1
    %40 = "arith.constant"() <{value = 2 : index}> : () -> index
    %41 = "arith.subi"(%40, %37) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %42 = "arith.addi"(%41, %38) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %43 = "arith.select"(%39, %38, %42) : (i1, index, index) -> index
    %44 = "arith.constant"() <{value = 2 : index}> : () -> index
    %45 = "arith.subi"(%44, %43) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %46 = "attn.neighbor"(%3, %45) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %47 = "attn.neighbor"(%3, %43) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %48 = "arith.cmpi"(%37, %38) <{predicate = 4 : i64}> : (index, index) -> i1
    %49 = "arith.constant"() <{value = 0 : index}> : () -> index
    %50 = "arith.select"(%48, %arg8, %49) : (i1, index, index) -> index
    %51 = "attn.part"(%50, %46) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %52 = "attn.needed_keys"(%51, %6, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %53 = "attn.part"(%50, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %54 = "attn.part"(%arg6, %47) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %55 = "attn.needed_keys"(%53, %54, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %56 = "attn.count"(%55) : (!attn.index_set) -> index
    %57 = "attn.count"(%8) : (!attn.index_set) -> index
    %58 = "arith.cmpi"(%56, %57) <{predicate = 0 : i64}> : (index, index) -> i1
    %59 = "scf.if"(%58) ({
      %360 = "attn.count"(%52) : (!attn.index_set) -> index
      %361 = "attn.start"(%arg1, %arg2, %47, %360, %46) <{dim = 2 : i64}> : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%361) : (!attn.transfer) -> ()
    }, {
      %350 = "attn.count"(%4) : (!attn.index_set) -> index
      %351 = "attn.count"(%55) : (!attn.index_set) -> index
      %352 = "tensor.empty"(%350, %351) : (index, index) -> tensor<?x4x?x64xbf16>
      %353 = "attn.take"(%arg1, %352, %7, %55, %7, %8) : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xbf16>
      %354 = "attn.count"(%4) : (!attn.index_set) -> index
      %355 = "attn.count"(%55) : (!attn.index_set) -> index
      %356 = "tensor.empty"(%354, %355) : (index, index) -> tensor<?x4x?x64xbf16>
      %357 = "attn.take"(%arg2, %356, %7, %55, %7, %8) : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xbf16>
      %358 = "attn.count"(%52) : (!attn.index_set) -> index
      %359 = "attn.start"(%353, %357, %47, %358, %46) <{dim = 2 : i64}> : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%359) : (!attn.transfer) -> ()
    }) : (i1) -> !attn.transfer
    %60 = "attn.local_sdpa_partial"(%4, %5, %6, %7, %8, %arg6, %arg8, %arg0, %arg1, %arg2, %11) <{accumulate, group_size = 8 : i64, mask = #attn.mask<causal, window = [127, 0]>, scale = 1.250000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<1x?x32x?x68xf32>) -> tensor<1x?x32x?x68xf32>
    %61 = "arith.constant"() <{value = 1 : index}> : () -> index
    %62 = "arith.constant"() <{value = 1 : index}> : () -> index
    %63:2 = "scf.for"(%61, %37, %62, %60, %59) ({
    ^bb0(%arg19: index, %arg20: tensor<1x?x32x?x68xf32>, %arg21: !attn.transfer):
      %294:2 = "attn.wait"(%arg21) : (!attn.transfer) -> (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>)
      %295 = "arith.constant"() <{value = 1 : index}> : () -> index
      %296 = "arith.addi"(%arg19, %295) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %297 = "arith.cmpi"(%296, %27) <{predicate = 3 : i64}> : (index, index) -> i1
      %298 = "arith.constant"() <{value = 2 : index}> : () -> index
      %299 = "arith.subi"(%298, %37) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %300 = "arith.addi"(%299, %296) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %301 = "arith.select"(%297, %296, %300) : (i1, index, index) -> index
      %302 = "arith.constant"() <{value = 2 : index}> : () -> index
      %303 = "arith.subi"(%302, %301) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %304 = "attn.neighbor"(%3, %303) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %305 = "attn.neighbor"(%3, %301) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %306 = "arith.constant"() <{value = 0 : index}> : () -> index
      %307 = "arith.cmpi"(%296, %306) <{predicate = 4 : i64}> : (index, index) -> i1
      %308 = "arith.cmpi"(%296, %37) <{predicate = 2 : i64}> : (index, index) -> i1
      %309 = "arith.andi"(%307, %308) : (i1, i1) -> i1
      %310 = "arith.constant"() <{value = 0 : index}> : () -> index
      %311 = "arith.select"(%309, %arg8, %310) : (i1, index, index) -> index
      %312 = "attn.part"(%311, %304) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %313 = "attn.needed_keys"(%312, %6, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %314 = "attn.part"(%311, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %315 = "attn.part"(%arg6, %305) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %316 = "attn.needed_keys"(%314, %315, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %317 = "attn.count"(%316) : (!attn.index_set) -> index
      %318 = "attn.count"(%8) : (!attn.index_set) -> index
      %319 = "arith.cmpi"(%317, %318) <{predicate = 0 : i64}> : (index, index) -> i1
      %320 = "scf.if"(%319) ({
        %348 = "attn.count"(%313) : (!attn.index_set) -> index
        %349 = "attn.start"(%arg1, %arg2, %305, %348, %304) <{dim = 2 : i64}> : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%349) : (!attn.transfer) -> ()
      }, {
        %338 = "attn.count"(%4) : (!attn.index_set) -> index
        %339 = "attn.count"(%316) : (!attn.index_set) -> index
        %340 = "tensor.empty"(%338, %339) : (index, index) -> tensor<?x4x?x64xbf16>
        %341 = "attn.take"(%arg1, %340, %7, %316, %7, %8) : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xbf16>
        %342 = "attn.count"(%4) : (!attn.index_set) -> index
        %343 = "attn.count"(%316) : (!attn.index_set) -> index
        %344 = "tensor.empty"(%342, %343) : (index, index) -> tensor<?x4x?x64xbf16>
        %345 = "attn.take"(%arg2, %344, %7, %316, %7, %8) : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xbf16>
        %346 = "attn.count"(%313) : (!attn.index_set) -> index
        %347 = "attn.start"(%341, %345, %305, %346, %304) <{dim = 2 : i64}> : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%347) : (!attn.transfer) -> ()
      }) : (i1) -> !attn.transfer
      %321 = "arith.cmpi"(%arg19, %27) <{predicate = 3 : i64}> : (index, index) -> i1
      %322 = "arith.constant"() <{value = 2 : index}> : () -> index
      %323 = "arith.subi"(%322, %37) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %324 = "arith.addi"(%323, %arg19) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %325 = "arith.select"(%321, %arg19, %324) : (i1, index, index) -> index
      %326 = "arith.constant"() <{value = 2 : index}> : () -> index
      %327 = "arith.subi"(%326, %325) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %328 = "attn.neighbor"(%3, %327) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %329 = "arith.constant"() <{value = 0 : index}> : () -> index
      %330 = "arith.cmpi"(%arg19, %329) <{predicate = 4 : i64}> : (index, index) -> i1
      %331 = "arith.cmpi"(%arg19, %37) <{predicate = 2 : i64}> : (index, index) -> i1
      %332 = "arith.andi"(%330, %331) : (i1, i1) -> i1
      %333 = "arith.constant"() <{value = 0 : index}> : () -> index
      %334 = "arith.select"(%332, %arg8, %333) : (i1, index, index) -> index
      %335 = "attn.part"(%334, %328) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %336 = "attn.needed_keys"(%335, %6, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %337 = "attn.local_sdpa_partial"(%4, %5, %6, %7, %336, %arg6, %arg8, %arg0, %294#0, %294#1, %arg20) <{accumulate, group_size = 8 : i64, mask = #attn.mask<causal, window = [127, 0]>, scale = 1.250000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<1x?x32x?x68xf32>) -> tensor<1x?x32x?x68xf32>
      "scf.yield"(%337, %320) : (tensor<1x?x32x?x68xf32>, !attn.transfer) -> ()
    }) : (index, index, index, tensor<1x?x32x?x68xf32>, !attn.transfer) -> (tensor<1x?x32x?x68xf32>, !attn.transfer)
    %64:2 = "attn.wait"(%63#1) : (!attn.transfer) -> (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>)
    %65 = "attn.count"(%6) : (!attn.index_set) -> index
    %66 = "tensor.empty"(%arg5, %65) : (index, index) -> tensor<?x32x?x64xbf16>
    %67 = "attn.count"(%6) : (!attn.index_set) -> index
    %68 = "tensor.empty"(%arg5, %67) : (index, index) -> tensor<?x32x?xf32>
    %69:2 = "attn.merge"(%63#0, %66, %68, %arg3) <{scale = 1.250000e-01 : f64}> : (tensor<1x?x32x?x68xf32>, tensor<?x32x?x64xbf16>, tensor<?x32x?xf32>, tensor<32xf32>) -> (tensor<?x32x?x64xbf16>, tensor<?x32x?xf32>)
    "attn.check"(%arg7, %arg5, %arg5) <{subject = "the batch size of operand 1"}> : (index, index, index) -> ()
    "attn.check"(%arg9, %arg5, %arg5) <{subject = "the batch size of operand 2"}> : (index, index, index) -> ()
    "attn.check"(%arg10, %arg8, %arg8) <{subject = "the key length of operand 2"}> : (index, index, index) -> ()
    "attn.check"(%arg11, %arg5, %arg5) <{subject = "the batch size of operand 5"}> : (index, index, index) -> ()
    "attn.check"(%arg12, %arg6, %arg6) <{subject = "the query length of operand 5"}> : (index, index, index) -> ()
    %70 = "tensor.empty"() : () -> tensor<32xf32>
    %71 = "attn.local_row_backward"(%69#0, %69#1, %arg4, %70, %arg3) <{clause_names = ["sinks"]}> : (tensor<?x32x?x64xbf16>, tensor<?x32x?xf32>, tensor<?x32x?x64xbf16>, tensor<32xf32>, tensor<32xf32>) -> tensor<32xf32>
    %72 = "arith.constant"() <{value = 2 : index}> : () -> index
    %73 = "arith.constant"() <{value = 1 : index}> : () -> index
    %74 = "arith.constant"() <{value = 1 : index}> : () -> index
    %75 = "arith.addi"(%arg8, %74) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %76 = "arith.constant"() <{value = 2 : index}> : () -> index
    %77 = "arith.divui"(%75, %76) : (index, index) -> index
    %78 = "arith.constant"() <{value = 1 : index}> : () -> index
    %79 = "arith.maxsi"(%77, %78) : (index, index) -> index
    %80 = "arith.cmpi"(%arg6, %arg8) <{predicate = 0 : i64}> : (index, index) -> i1
    %81 = "arith.constant"() <{value = 127 : index}> : () -> index
    %82 = "arith.constant"() <{value = 1 : index}> : () -> index
    %83 = "arith.subi"(%79, %82) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %84 = "arith.addi"(%83, %81) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %85 = "arith.divui"(%84, %79) : (index, index) -> index
    %86 = "arith.minsi"(%85, %73) : (index, index) -> index
    %87 = "arith.select"(%80, %86, %73) : (i1, index, index) -> index
    %88 = "arith.cmpi"(%arg6, %arg8) <{predicate = 0 : i64}> : (index, index) -> i1
    %89 = "arith.constant"() <{value = 1 : index}> : () -> index
    %90 = "arith.subi"(%79, %89) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %91 = "arith.divui"(%90, %79) : (index, index) -> index
    %92 = "arith.minsi"(%91, %73) : (index, index) -> index
    %93 = "arith.select"(%88, %92, %73) : (i1, index, index) -> index
    %94 = "arith.constant"() <{value = 1 : index}> : () -> index
    %95 = "arith.addi"(%87, %94) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %96 = "arith.addi"(%95, %93) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %97 = "arith.minsi"(%96, %72) : (index, index) -> index
    %98 = "arith.constant"() <{value = 1 : index}> : () -> index
    %99 = "arith.cmpi"(%87, %98) <{predicate = 5 : i64}> : (index, index) -> i1
    %100 = "arith.constant"() <{value = 2 : index}> : () -> index
    %101 = "arith.subi"(%100, %97) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %102 = "arith.addi"(%101, %98) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %103 = "arith.select"(%99, %98, %102) : (i1, index, index) -> index
    %104 = "arith.constant"() <{value = 2 : index}> : () -> index
    %105 = "arith.subi"(%104, %103) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %106 = "attn.neighbor"(%3, %105) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %107 = "attn.neighbor"(%3, %103) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %108 = "arith.cmpi"(%97, %98) <{predicate = 4 : i64}> : (index, index) -> i1
    %109 = "arith.constant"() <{value = 0 : index}> : () -> index
    %110 = "arith.select"(%108, %arg8, %109) : (i1, index, index) -> index
    %111 = "attn.part"(%110, %106) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %112 = "attn.needed_keys"(%111, %6, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %113 = "attn.part"(%110, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %114 = "attn.part"(%arg6, %107) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %115 = "attn.needed_keys"(%113, %114, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %116 = "attn.count"(%115) : (!attn.index_set) -> index
    %117 = "attn.count"(%8) : (!attn.index_set) -> index
    %118 = "arith.cmpi"(%116, %117) <{predicate = 0 : i64}> : (index, index) -> i1
    %119 = "scf.if"(%118) ({
      %292 = "attn.count"(%112) : (!attn.index_set) -> index
      %293 = "attn.start"(%arg1, %arg2, %107, %292, %106) <{dim = 2 : i64}> : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%293) : (!attn.transfer) -> ()
    }, {
      %282 = "attn.count"(%4) : (!attn.index_set) -> index
      %283 = "attn.count"(%115) : (!attn.index_set) -> index
      %284 = "tensor.empty"(%282, %283) : (index, index) -> tensor<?x4x?x64xbf16>
      %285 = "attn.take"(%arg1, %284, %7, %115, %7, %8) : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xbf16>
      %286 = "attn.count"(%4) : (!attn.index_set) -> index
      %287 = "attn.count"(%115) : (!attn.index_set) -> index
      %288 = "tensor.empty"(%286, %287) : (index, index) -> tensor<?x4x?x64xbf16>
      %289 = "attn.take"(%arg2, %288, %7, %115, %7, %8) : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xbf16>
      %290 = "attn.count"(%112) : (!attn.index_set) -> index
      %291 = "attn.start"(%285, %289, %107, %290, %106) <{dim = 2 : i64}> : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%291) : (!attn.transfer) -> ()
    }) : (i1) -> !attn.transfer
    %120 = "attn.count"(%4) : (!attn.index_set) -> index
    %121 = "attn.count"(%6) : (!attn.index_set) -> index
    %122 = "tensor.empty"(%120, %121) : (index, index) -> tensor<?x32x?x64xf32>
    %123 = "attn.count"(%4) : (!attn.index_set) -> index
    %124 = "attn.count"(%8) : (!attn.index_set) -> index
    %125 = "tensor.empty"(%123, %124) : (index, index) -> tensor<?x4x?x64xf32>
    %126 = "attn.count"(%4) : (!attn.index_set) -> index
    %127 = "attn.count"(%8) : (!attn.index_set) -> index
    %128 = "tensor.empty"(%126, %127) : (index, index) -> tensor<?x4x?x64xf32>
    %129:3 = "attn.local_sdpa_backward"(%4, %5, %6, %7, %8, %arg6, %arg8, %arg0, %arg1, %arg2, %69#0, %69#1, %arg4, %122, %125, %128) <{group_size = 8 : i64, mask = #attn.mask<causal, window = [127, 0]>, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1>, scale = 1.250000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x32x?x64xbf16>, tensor<?x32x?xf32>, tensor<?x32x?x64xbf16>, tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>) -> (tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>)
    %130 = "arith.cmpi"(%87, %2) <{predicate = 5 : i64}> : (index, index) -> i1
    %131 = "arith.constant"() <{value = 2 : index}> : () -> index
    %132 = "arith.subi"(%131, %97) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %133 = "arith.select"(%130, %2, %132) : (i1, index, index) -> index
    %134 = "arith.constant"() <{value = 2 : index}> : () -> index
    %135 = "arith.subi"(%134, %133) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %136 = "attn.neighbor"(%3, %135) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %137 = "attn.neighbor"(%3, %133) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %138 = "arith.constant"() <{value = 0 : index}> : () -> index
    %139 = "attn.part"(%138, %136) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %140 = "attn.needed_keys"(%139, %6, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %141 = "attn.part"(%138, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %142 = "attn.part"(%arg6, %137) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %143 = "attn.needed_keys"(%141, %142, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %144 = "attn.count"(%4) : (!attn.index_set) -> index
    %145 = "attn.count"(%140) : (!attn.index_set) -> index
    %146 = "tensor.empty"(%144, %145) : (index, index) -> tensor<?x4x?x64xf32>
    %147 = "attn.count"(%4) : (!attn.index_set) -> index
    %148 = "attn.count"(%140) : (!attn.index_set) -> index
    %149 = "tensor.empty"(%147, %148) : (index, index) -> tensor<?x4x?x64xf32>
    %150 = "attn.count"(%143) : (!attn.index_set) -> index
    %151 = "attn.start"(%146, %149, %136, %150, %137) <{dim = 2 : i64}> : (tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, index, index, index) -> !attn.transfer
    %152 = "arith.constant"() <{value = 1 : index}> : () -> index
    %153 = "arith.constant"() <{value = 1 : index}> : () -> index
    %154:5 = "scf.for"(%152, %97, %153, %129#0, %129#1, %129#2, %119, %151) ({
    ^bb0(%arg13: index, %arg14: tensor<?x32x?x64xf32>, %arg15: tensor<?x4x?x64xf32>, %arg16: tensor<?x4x?x64xf32>, %arg17: !attn.transfer, %arg18: !attn.transfer):
      %190:2 = "attn.wait"(%arg17) : (!attn.transfer) -> (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>)
      %191 = "arith.constant"() <{value = 1 : index}> : () -> index
      %192 = "arith.addi"(%arg13, %191) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %193 = "arith.cmpi"(%192, %87) <{predicate = 3 : i64}> : (index, index) -> i1
      %194 = "arith.constant"() <{value = 2 : index}> : () -> index
      %195 = "arith.subi"(%194, %97) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %196 = "arith.addi"(%195, %192) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %197 = "arith.select"(%193, %192, %196) : (i1, index, index) -> index
      %198 = "arith.constant"() <{value = 2 : index}> : () -> index
      %199 = "arith.subi"(%198, %197) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %200 = "attn.neighbor"(%3, %199) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %201 = "attn.neighbor"(%3, %197) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %202 = "arith.constant"() <{value = 0 : index}> : () -> index
      %203 = "arith.cmpi"(%192, %202) <{predicate = 4 : i64}> : (index, index) -> i1
      %204 = "arith.cmpi"(%192, %97) <{predicate = 2 : i64}> : (index, index) -> i1
      %205 = "arith.andi"(%203, %204) : (i1, i1) -> i1
      %206 = "arith.constant"() <{value = 0 : index}> : () -> index
      %207 = "arith.select"(%205, %arg8, %206) : (i1, index, index) -> index
      %208 = "attn.part"(%207, %200) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %209 = "attn.needed_keys"(%208, %6, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %210 = "attn.part"(%207, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %211 = "attn.part"(%arg6, %201) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %212 = "attn.needed_keys"(%210, %211, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %213 = "attn.count"(%212) : (!attn.index_set) -> index
      %214 = "attn.count"(%8) : (!attn.index_set) -> index
      %215 = "arith.cmpi"(%213, %214) <{predicate = 0 : i64}> : (index, index) -> i1
      %216 = "scf.if"(%215) ({
        %280 = "attn.count"(%209) : (!attn.index_set) -> index
        %281 = "attn.start"(%arg1, %arg2, %201, %280, %200) <{dim = 2 : i64}> : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%281) : (!attn.transfer) -> ()
      }, {
        %270 = "attn.count"(%4) : (!attn.index_set) -> index
        %271 = "attn.count"(%212) : (!attn.index_set) -> index
        %272 = "tensor.empty"(%270, %271) : (index, index) -> tensor<?x4x?x64xbf16>
        %273 = "attn.take"(%arg1, %272, %7, %212, %7, %8) : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xbf16>
        %274 = "attn.count"(%4) : (!attn.index_set) -> index
        %275 = "attn.count"(%212) : (!attn.index_set) -> index
        %276 = "tensor.empty"(%274, %275) : (index, index) -> tensor<?x4x?x64xbf16>
        %277 = "attn.take"(%arg2, %276, %7, %212, %7, %8) : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xbf16>
        %278 = "attn.count"(%209) : (!attn.index_set) -> index
        %279 = "attn.start"(%273, %277, %201, %278, %200) <{dim = 2 : i64}> : (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%279) : (!attn.transfer) -> ()
      }) : (i1) -> !attn.transfer
      %217 = "arith.cmpi"(%arg13, %87) <{predicate = 3 : i64}> : (index, index) -> i1
      %218 = "arith.constant"() <{value = 2 : index}> : () -> index
      %219 = "arith.subi"(%218, %97) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %220 = "arith.addi"(%219, %arg13) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %221 = "arith.select"(%217, %arg13, %220) : (i1, index, index) -> index
      %222 = "arith.constant"() <{value = 2 : index}> : () -> index
      %223 = "arith.subi"(%222, %221) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %224 = "attn.neighbor"(%3, %223) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %225 = "attn.neighbor"(%3, %221) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %226 = "arith.constant"() <{value = 0 : index}> : () -> index
      %227 = "arith.cmpi"(%arg13, %226) <{predicate = 4 : i64}> : (index, index) -> i1
      %228 = "arith.cmpi"(%arg13, %97) <{predicate = 2 : i64}> : (index, index) -> i1
      %229 = "arith.andi"(%227, %228) : (i1, i1) -> i1
      %230 = "arith.constant"() <{value = 0 : index}> : () -> index
      %231 = "arith.select"(%229, %arg8, %230) : (i1, index, index) -> index
      %232 = "attn.part"(%231, %224) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %233 = "attn.needed_keys"(%232, %6, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %234 = "attn.part"(%231, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %235 = "attn.part"(%arg6, %225) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %236 = "attn.needed_keys"(%234, %235, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %237 = "attn.count"(%4) : (!attn.index_set) -> index
      %238 = "attn.count"(%6) : (!attn.index_set) -> index
      %239 = "tensor.empty"(%237, %238) : (index, index) -> tensor<?x32x?x64xf32>
      %240 = "attn.count"(%4) : (!attn.index_set) -> index
      %241 = "attn.count"(%233) : (!attn.index_set) -> index
      %242 = "tensor.empty"(%240, %241) : (index, index) -> tensor<?x4x?x64xf32>
      %243 = "attn.count"(%4) : (!attn.index_set) -> index
      %244 = "attn.count"(%233) : (!attn.index_set) -> index
      %245 = "tensor.empty"(%243, %244) : (index, index) -> tensor<?x4x?x64xf32>
      %246:3 = "attn.local_sdpa_backward"(%4, %5, %6, %7, %233, %arg6, %arg8, %arg0, %190#0, %190#1, %69#0, %69#1, %arg4, %239, %242, %245) <{group_size = 8 : i64, mask = #attn.mask<causal, window = [127, 0]>, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1>, scale = 1.250000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x32x?x64xbf16>, tensor<?x32x?xf32>, tensor<?x32x?x64xbf16>, tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>) -> (tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>)
      %247 = "attn.put"(%246#0, %arg14, %5, %6, %5, %6) <{add}> : (tensor<?x32x?x64xf32>, tensor<?x32x?x64xf32>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x32x?x64xf32>
      %248 = "arith.constant"() <{value = 1 : index}> : () -> index
      %249 = "arith.subi"(%arg13, %248) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %250 = "arith.cmpi"(%249, %87) <{predicate = 3 : i64}> : (index, index) -> i1
      %251 = "arith.constant"() <{value = 2 : index}> : () -> index
      %252 = "arith.subi"(%251, %97) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %253 = "arith.addi"(%252, %249) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %254 = "arith.select"(%250, %249, %253) : (i1, index, index) -> index
      %255 = "attn.neighbor"(%3, %254) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %256 = "arith.constant"() <{value = 0 : index}> : () -> index
      %257 = "arith.cmpi"(%249, %256) <{predicate = 4 : i64}> : (index, index) -> i1
      %258 = "arith.cmpi"(%249, %97) <{predicate = 2 : i64}> : (index, index) -> i1
      %259 = "arith.andi"(%257, %258) : (i1, i1) -> i1
      %260 = "arith.constant"() <{value = 0 : index}> : () -> index
      %261 = "arith.select"(%259, %arg8, %260) : (i1, index, index) -> index
      %262 = "attn.part"(%261, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %263 = "attn.part"(%arg6, %255) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %264 = "attn.needed_keys"(%262, %263, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %265:2 = "attn.wait"(%arg18) : (!attn.transfer) -> (tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>)
      %266 = "attn.put"(%265#0, %arg15, %7, %264, %7, %8) <{add}> : (tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xf32>
      %267 = "attn.put"(%265#1, %arg16, %7, %264, %7, %8) <{add}> : (tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xf32>
      %268 = "attn.count"(%236) : (!attn.index_set) -> index
      %269 = "attn.start"(%246#1, %246#2, %224, %268, %225) <{dim = 2 : i64}> : (tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, index, index, index) -> !attn.transfer
      "scf.yield"(%247, %266, %267, %216, %269) : (tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, !attn.transfer, !attn.transfer) -> ()
    }) : (index, index, index, tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, !attn.transfer, !attn.transfer) -> (tensor<?x32x?x64xf32>, tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, !attn.transfer, !attn.transfer)
    %155:2 = "attn.wait"(%154#3) : (!attn.transfer) -> (tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>)
    %156 = "arith.constant"() <{value = 1 : index}> : () -> index
    %157 = "arith.subi"(%97, %156) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %158 = "arith.cmpi"(%157, %87) <{predicate = 3 : i64}> : (index, index) -> i1
    %159 = "arith.constant"() <{value = 2 : index}> : () -> index
    %160 = "arith.subi"(%159, %97) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %161 = "arith.addi"(%160, %157) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %162 = "arith.select"(%158, %157, %161) : (i1, index, index) -> index
    %163 = "attn.neighbor"(%3, %162) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %164 = "arith.constant"() <{value = 0 : index}> : () -> index
    %165 = "arith.cmpi"(%157, %164) <{predicate = 4 : i64}> : (index, index) -> i1
    %166 = "arith.cmpi"(%157, %97) <{predicate = 2 : i64}> : (index, index) -> i1
    %167 = "arith.andi"(%165, %166) : (i1, i1) -> i1
    %168 = "arith.constant"() <{value = 0 : index}> : () -> index
    %169 = "arith.select"(%167, %arg8, %168) : (i1, index, index) -> index
    %170 = "attn.part"(%169, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %171 = "attn.part"(%arg6, %163) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %172 = "attn.needed_keys"(%170, %171, %arg6, %arg8) <{mask = #attn.mask<causal, window = [127, 0]>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %173:2 = "attn.wait"(%154#4) : (!attn.transfer) -> (tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>)
    %174 = "attn.put"(%173#0, %154#1, %7, %172, %7, %8) <{add}> : (tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xf32>
    %175 = "attn.put"(%173#1, %154#2, %7, %172, %7, %8) <{add}> : (tensor<?x4x?x64xf32>, tensor<?x4x?x64xf32>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xf32>
    %176 = "attn.count"(%4) : (!attn.index_set) -> index
    %177 = "attn.count"(%6) : (!attn.index_set) -> index
    %178 = "tensor.empty"(%176, %177) : (index, index) -> tensor<?x32x?x64xbf16>
    %179 = "attn.take"(%154#0, %178, %5, %6, %5, %6) : (tensor<?x32x?x64xf32>, tensor<?x32x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x32x?x64xbf16>
    %180 = "attn.count"(%4) : (!attn.index_set) -> index
    %181 = "attn.count"(%8) : (!attn.index_set) -> index
    %182 = "tensor.empty"(%180, %181) : (index, index) -> tensor<?x4x?x64xbf16>
    %183 = "attn.take"(%174, %182, %7, %8, %7, %8) : (tensor<?x4x?x64xf32>, tensor<?x4x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xbf16>
    %184 = "attn.count"(%4) : (!attn.index_set) -> index
    %185 = "attn.count"(%8) : (!attn.index_set) -> index
    %186 = "tensor.empty"(%184, %185) : (index, index) -> tensor<?x4x?x64xbf16>
    %187 = "attn.take"(%175, %186, %7, %8, %7, %8) : (tensor<?x4x?x64xf32>, tensor<?x4x?x64xbf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<?x4x?x64xbf16>
    %188 = "tensor.empty"() : () -> tensor<32xf32>
    %189 = "attn.all_reduce"(%71, %188) <{axes = ["cp"], mesh = @mesh}> : (tensor<32xf32>, tensor<32xf32>) -> tensor<32xf32>
    "func.return"(%69#0, %179, %183, %187, %189, %arg5, %arg6, %arg5, %arg6, %arg5, %arg8, %arg5, %arg8) : (tensor<?x32x?x64xbf16>, tensor<?x32x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<?x4x?x64xbf16>, tensor<32xf32>, index, index, index, index, index, index, index, index) -> ()
  }) {attn.partitioned} : () -> ()
}) : () -> ()

