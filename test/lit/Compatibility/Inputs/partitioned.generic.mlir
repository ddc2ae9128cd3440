"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["cp"], axis_sizes = array<i64: 2>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<1x4x?x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag]>, attn.whole_type = tensor<1x4x?xf32>}, {}, {}], function_type = (tensor<1x4x?x16xf16>, tensor<1x4x?xf32>, index, index) -> (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index), res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<1x4x?x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<1x4x?x16xf16>}, {}, {}], sym_name = "ring"}> ({
  ^bb0(%arg2: tensor<1x4x?x16xf16>, %arg3: tensor<1x4x?xf32>, %arg4: index, %arg5: index):
    %10 = "arith.constant"() <{value = 1 : index}> : () -> index
    %11 = "arith.constant"() <{value = 4 : index}> : () -> index
    %12 = "arith.constant"() <{value = 0 : index}> : () -> index
    %13 = "attn.rank"() : () -> index
    %14 = "attn.range"(%10) : (index) -> !attn.index_set
    %15 = "attn.range"(%11) : (index) -> !attn.index_set
    %16 = "attn.part"(%arg4, %13) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
    %17 = "attn.count"(%16) : (!attn.index_set) -> index
    %18 = "tensor.empty"(%17) : (index) -> tensor<1x1x4x?x20xf32>
    %19 = "attn.zeros"(%18) : (tensor<1x1x4x?x20xf32>) -> tensor<1x1x4x?x20xf32>
    %20 = "arith.constant"() <{value = 2 : index}> : () -> index
    %21 = "arith.constant"() <{value = 3 : index}> : () -> index
    %22 = "arith.addi"(%arg4, %21) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %23 = "arith.divui"(%22, %11) : (index, index) -> index
    %24 = "arith.maxsi"(%23, %10) : (index, index) -> index
    %25 = "arith.subi"(%24, %10) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %26 = "arith.divui"(%25, %24) : (index, index) -> index
    %27 = "arith.minsi"(%26, %10) : (index, index) -> index
    %28 = "arith.maxsi"(%27, %10) : (index, index) -> index
    %29 = "arith.addi"(%28, %10) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %30 = "arith.addi"(%29, %28) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %31 = "arith.minsi"(%30, %20) : (index, index) -> index
    %32 = "arith.cmpi"(%28, %10) <{predicate = 5 : i64}> : (index, index) -> i1
    %33 = "arith.subi"(%20, %31) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %34 = "arith.addi"(%33, %10) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %35 = "arith.select"(%32, %10, %34) : (i1, index, index) -> index
    %36 = "arith.subi"(%20, %35) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %37 = "attn.neighbor"(%13, %36) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %38 = "attn.neighbor"(%13, %35) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %39 = "arith.cmpi"(%31, %10) <{predicate = 4 : i64}> : (index, index) -> i1
    %40 = "arith.select"(%39, %arg4, %12) : (i1, index, index) -> index
    %41 = "attn.part"(%40, %37) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
    %42 = "attn.needed_keys"(%41, %16, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %43 = "attn.part"(%40, %13) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
    %44 = "attn.part"(%arg4, %38) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
    %45 = "attn.needed_keys"(%43, %44, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %46 = "attn.count"(%45) : (!attn.index_set) -> index
    %47 = "arith.cmpi"(%46, %17) <{predicate = 0 : i64}> : (index, index) -> i1
    %48 = "scf.if"(%47) ({
      %199 = "attn.count"(%42) : (!attn.index_set) -> index
      %200 = "attn.start"(%arg2, %arg2, %38, %199, %37) <{dim = 2 : i64}> : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%200) : (!attn.transfer) -> ()
    }, {
      %195 = "tensor.empty"(%46) : (index) -> tensor<1x4x?x16xf16>
      %196 = "attn.take"(%arg2, %195, %15, %45, %15, %16) : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x4x?x16xf16>
      %197 = "attn.count"(%42) : (!attn.index_set) -> index
      %198 = "attn.start"(%196, %196, %38, %197, %37) <{dim = 2 : i64}> : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%198) : (!attn.transfer) -> ()
    }) : (i1) -> !attn.transfer
    %49 = "attn.local_sdpa_partial"(%14, %15, %16, %15, %16, %arg4, %arg4, %arg2, %arg2, %arg2, %19) <{accumulate, group_size = 1 : i64, mask = #attn.mask<causal>, scale = 5.000000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x1x4x?x20xf32>) -> tensor<1x1x4x?x20xf32>
    %50:2 = "scf.for"(%10, %31, %10, %49, %48) ({
    ^bb0(%arg11: index, %arg12: tensor<1x1x4x?x20xf32>, %arg13: !attn.transfer):
      %157:2 = "attn.wait"(%arg13) : (!attn.transfer) -> (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>)
      %158 = "arith.addi"(%arg11, %10) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %159 = "arith.cmpi"(%158, %28) <{predicate = 3 : i64}> : (index, index) -> i1
      %160 = "arith.addi"(%33, %158) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %161 = "arith.select"(%159, %158, %160) : (i1, index, index) -> index
      %162 = "arith.subi"(%20, %161) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %163 = "attn.neighbor"(%13, %162) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %164 = "attn.neighbor"(%13, %161) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %165 = "arith.cmpi"(%158, %12) <{predicate = 4 : i64}> : (index, index) -> i1
      %166 = "arith.cmpi"(%158, %31) <{predicate = 2 : i64}> : (index, index) -> i1
      %167 = "arith.andi"(%165, %166) : (i1, i1) -> i1
      %168 = "arith.select"(%167, %arg4, %12) : (i1, index, index) -> index
      %169 = "attn.part"(%168, %163) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %170 = "attn.needed_keys"(%169, %16, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %171 = "attn.part"(%168, %13) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %172 = "attn.part"(%arg4, %164) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %173 = "attn.needed_keys"(%171, %172, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %174 = "attn.count"(%173) : (!attn.index_set) -> index
      %175 = "arith.cmpi"(%174, %17) <{predicate = 0 : i64}> : (index, index) -> i1
      %176 = "scf.if"(%175) ({
        %193 = "attn.count"(%170) : (!attn.index_set) -> index
        %194 = "attn.start"(%arg2, %arg2, %164, %193, %163) <{dim = 2 : i64}> : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%194) : (!attn.transfer) -> ()
      }, {
        %189 = "tensor.empty"(%174) : (index) -> tensor<1x4x?x16xf16>
        %190 = "attn.take"(%arg2, %189, %15, %173, %15, %16) : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x4x?x16xf16>
        %191 = "attn.count"(%170) : (!attn.index_set) -> index
        %192 = "attn.start"(%190, %190, %164, %191, %163) <{dim = 2 : i64}> : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%192) : (!attn.transfer) -> ()
      }) : (i1) -> !attn.transfer
      %177 = "arith.cmpi"(%arg11, %28) <{predicate = 3 : i64}> : (index, index) -> i1
      %178 = "arith.addi"(%33, %arg11) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %179 = "arith.select"(%177, %arg11, %178) : (i1, index, index) -> index
      %180 = "arith.subi"(%20, %179) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %181 = "attn.neighbor"(%13, %180) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %182 = "arith.cmpi"(%arg11, %12) <{predicate = 4 : i64}> : (index, index) -> i1
      %183 = "arith.cmpi"(%arg11, %31) <{predicate = 2 : i64}> : (index, index) -> i1
      %184 = "arith.andi"(%182, %183) : (i1, i1) -> i1
      %185 = "arith.select"(%184, %arg4, %12) : (i1, index, index) -> index
      %186 = "attn.part"(%185, %181) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %187 = "attn.needed_keys"(%186, %16, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %188 = "attn.local_sdpa_partial"(%14, %15, %16, %15, %187, %arg4, %arg4, %arg2, %157#0, %157#1, %arg12) <{accumulate, group_size = 1 : i64, mask = #attn.mask<causal>, scale = 5.000000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x1x4x?x20xf32>) -> tensor<1x1x4x?x20xf32>
      "scf.yield"(%188, %176) : (tensor<1x1x4x?x20xf32>, !attn.transfer) -> ()
    }) : (index, index, index, tensor<1x1x4x?x20xf32>, !attn.transfer) -> (tensor<1x1x4x?x20xf32>, !attn.transfer)
    %51:2 = "attn.wait"(%50#1) : (!attn.transfer) -> (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>)
    %52 = "tensor.empty"(%17) : (index) -> tensor<1x4x?x16xf16>
    %53 = "tensor.empty"(%17) : (index) -> tensor<1x4x?xf32>
    %54:2 = "attn.merge"(%50#0, %52, %53) <{scale = 5.000000e-01 : f64}> : (tensor<1x1x4x?x20xf32>, tensor<1x4x?x16xf16>, tensor<1x4x?xf32>) -> (tensor<1x4x?x16xf16>, tensor<1x4x?xf32>)
    "attn.check"(%arg5, %arg4, %arg4) <{subject = "the query length of operand 6"}> : (index, index, index) -> ()
    %55 = "scf.if"(%47) ({
      %155 = "attn.count"(%42) : (!attn.index_set) -> index
      %156 = "attn.start"(%arg2, %arg2, %38, %155, %37) <{dim = 2 : i64}> : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%156) : (!attn.transfer) -> ()
    }, {
      %151 = "tensor.empty"(%46) : (index) -> tensor<1x4x?x16xf16>
      %152 = "attn.take"(%arg2, %151, %15, %45, %15, %16) : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x4x?x16xf16>
      %153 = "attn.count"(%42) : (!attn.index_set) -> index
      %154 = "attn.start"(%152, %152, %38, %153, %37) <{dim = 2 : i64}> : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%154) : (!attn.transfer) -> ()
    }) : (i1) -> !attn.transfer
    %56 = "tensor.empty"(%17) : (index) -> tensor<1x4x?x16xf32>
    %57:2 = "attn.local_sdpa_backward"(%14, %15, %16, %15, %16, %arg4, %arg4, %arg2, %arg2, %arg2, %54#0, %54#1, %arg2, %arg3, %56, %56) <{deterministic, group_size = 1 : i64, mask = #attn.mask<causal>, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1>, scale = 5.000000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?xf32>, tensor<1x4x?x16xf16>, tensor<1x4x?xf32>, tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>) -> (tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>)
    %58 = "arith.cmpi"(%28, %12) <{predicate = 5 : i64}> : (index, index) -> i1
    %59 = "arith.select"(%58, %12, %33) : (i1, index, index) -> index
    %60 = "arith.subi"(%20, %59) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %61 = "attn.neighbor"(%13, %60) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %62 = "attn.neighbor"(%13, %59) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %63 = "attn.part"(%12, %61) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
    %64 = "attn.needed_keys"(%63, %16, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %65 = "attn.part"(%12, %13) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
    %66 = "attn.part"(%arg4, %62) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
    %67 = "attn.needed_keys"(%65, %66, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %68 = "attn.count"(%64) : (!attn.index_set) -> index
    %69 = "tensor.empty"(%68) : (index) -> tensor<1x4x?x16xf32>
    %70 = "attn.count"(%67) : (!attn.index_set) -> index
    %71 = "attn.start"(%69, %61, %70, %62) <{dim = 2 : i64}> : (tensor<1x4x?x16xf32>, index, index, index) -> !attn.transfer
    %72:4 = "scf.for"(%10, %31, %10, %57#0, %57#1, %55, %71) ({
    ^bb0(%arg6: index, %arg7: tensor<1x4x?x16xf32>, %arg8: tensor<1x4x?x16xf32>, %arg9: !attn.transfer, %arg10: !attn.transfer):
      %90:2 = "attn.wait"(%arg9) : (!attn.transfer) -> (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>)
      %91 = "arith.addi"(%arg6, %10) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %92 = "arith.cmpi"(%91, %28) <{predicate = 3 : i64}> : (index, index) -> i1
      %93 = "arith.addi"(%33, %91) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %94 = "arith.select"(%92, %91, %93) : (i1, index, index) -> index
      %95 = "arith.subi"(%20, %94) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %96 = "attn.neighbor"(%13, %95) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %97 = "attn.neighbor"(%13, %94) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %98 = "arith.cmpi"(%91, %12) <{predicate = 4 : i64}> : (index, index) -> i1
      %99 = "arith.cmpi"(%91, %31) <{predicate = 2 : i64}> : (index, index) -> i1
      %100 = "arith.andi"(%98, %99) : (i1, i1) -> i1
      %101 = "arith.select"(%100, %arg4, %12) : (i1, index, index) -> index
      %102 = "attn.part"(%101, %96) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %103 = "attn.needed_keys"(%102, %16, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %104 = "attn.part"(%101, %13) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %105 = "attn.part"(%arg4, %97) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %106 = "attn.needed_keys"(%104, %105, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %107 = "attn.count"(%106) : (!attn.index_set) -> index
      %108 = "arith.cmpi"(%107, %17) <{predicate = 0 : i64}> : (index, index) -> i1
      %109 = "scf.if"(%108) ({
        %149 = "attn.count"(%103) : (!attn.index_set) -> index
        %150 = "attn.start"(%arg2, %arg2, %97, %149, %96) <{dim = 2 : i64}> : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%150) : (!attn.transfer) -> ()
      }, {
        %145 = "tensor.empty"(%107) : (index) -> tensor<1x4x?x16xf16>
        %146 = "attn.take"(%arg2, %145, %15, %106, %15, %16) : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x4x?x16xf16>
        %147 = "attn.count"(%103) : (!attn.index_set) -> index
        %148 = "attn.start"(%146, %146, %97, %147, %96) <{dim = 2 : i64}> : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%148) : (!attn.transfer) -> ()
      }) : (i1) -> !attn.transfer
      %110 = "arith.cmpi"(%arg6, %28) <{predicate = 3 : i64}> : (index, index) -> i1
      %111 = "arith.addi"(%33, %arg6) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %112 = "arith.select"(%110, %arg6, %111) : (i1, index, index) -> index
      %113 = "arith.subi"(%20, %112) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %114 = "attn.neighbor"(%13, %113) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %115 = "attn.neighbor"(%13, %112) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %116 = "arith.cmpi"(%arg6, %12) <{predicate = 4 : i64}> : (index, index) -> i1
      %117 = "arith.cmpi"(%arg6, %31) <{predicate = 2 : i64}> : (index, index) -> i1
      %118 = "arith.andi"(%116, %117) : (i1, i1) -> i1
      %119 = "arith.select"(%118, %arg4, %12) : (i1, index, index) -> index
      %120 = "attn.part"(%119, %114) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %121 = "attn.needed_keys"(%120, %16, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %122 = "attn.part"(%119, %13) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %123 = "attn.part"(%arg4, %115) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %124 = "attn.needed_keys"(%122, %123, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %125 = "attn.count"(%121) : (!attn.index_set) -> index
      %126 = "tensor.empty"(%125) : (index) -> tensor<1x4x?x16xf32>
      %127:2 = "attn.local_sdpa_backward"(%14, %15, %16, %15, %121, %arg4, %arg4, %arg2, %90#0, %90#1, %54#0, %54#1, %arg2, %arg3, %56, %126) <{deterministic, group_size = 1 : i64, mask = #attn.mask<causal>, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1>, scale = 5.000000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?xf32>, tensor<1x4x?x16xf16>, tensor<1x4x?xf32>, tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>) -> (tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>)
      %128 = "attn.put"(%127#0, %arg7, %15, %16, %15, %16) <{add}> : (tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x4x?x16xf32>
      %129 = "arith.subi"(%arg6, %10) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %130 = "arith.cmpi"(%129, %28) <{predicate = 3 : i64}> : (index, index) -> i1
      %131 = "arith.addi"(%33, %129) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %132 = "arith.select"(%130, %129, %131) : (i1, index, index) -> index
      %133 = "attn.neighbor"(%13, %132) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %134 = "arith.cmpi"(%129, %12) <{predicate = 4 : i64}> : (index, index) -> i1
      %135 = "arith.cmpi"(%129, %31) <{predicate = 2 : i64}> : (index, index) -> i1
      %136 = "arith.andi"(%134, %135) : (i1, i1) -> i1
      %137 = "arith.select"(%136, %arg4, %12) : (i1, index, index) -> index
      %138 = "attn.part"(%137, %13) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %139 = "attn.part"(%arg4, %133) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
      %140 = "attn.needed_keys"(%138, %139, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %141 = "attn.wait"(%arg10) : (!attn.transfer) -> tensor<1x4x?x16xf32>
      %142 = "attn.put"(%141, %arg8, %15, %140, %15, %16) <{add}> : (tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x4x?x16xf32>
      %143 = "attn.count"(%124) : (!attn.index_set) -> index
      %144 = "attn.start"(%127#1, %114, %143, %115) <{dim = 2 : i64}> : (tensor<1x4x?x16xf32>, index, index, index) -> !attn.transfer
      "scf.yield"(%128, %142, %109, %144) : (tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>, !attn.transfer, !attn.transfer) -> ()
    }) : (index, index, index, tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>, !attn.transfer, !attn.transfer) -> (tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>, !attn.transfer, !attn.transfer)
    %73:2 = "attn.wait"(%72#2) : (!attn.transfer) -> (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>)
    %74 = "arith.subi"(%31, %10) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %75 = "arith.cmpi"(%74, %28) <{predicate = 3 : i64}> : (index, index) -> i1
    %76 = "arith.addi"(%33, %74) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    %77 = "arith.select"(%75, %74, %76) : (i1, index, index) -> index
    %78 = "attn.neighbor"(%13, %77) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %79 = "arith.cmpi"(%74, %12) <{predicate = 4 : i64}> : (index, index) -> i1
    %80 = "arith.cmpi"(%74, %31) <{predicate = 2 : i64}> : (index, index) -> i1
    %81 = "arith.andi"(%79, %80) : (i1, i1) -> i1
    %82 = "arith.select"(%81, %arg4, %12) : (i1, index, index) -> index
    %83 = "attn.part"(%82, %13) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
    %84 = "attn.part"(%arg4, %78) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
    %85 = "attn.needed_keys"(%83, %84, %arg4, %arg4) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %86 = "attn.wait"(%72#3) : (!attn.transfer) -> tensor<1x4x?x16xf32>
    %87 = "attn.put"(%86, %72#1, %15, %85, %15, %16) <{add}> : (tensor<1x4x?x16xf32>, tensor<1x4x?x16xf32>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x4x?x16xf32>
    %88 = "attn.take"(%72#0, %52, %15, %16, %15, %16) : (tensor<1x4x?x16xf32>, tensor<1x4x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x4x?x16xf16>
    %89 = "attn.take"(%87, %52, %15, %16, %15, %16) : (tensor<1x4x?x16xf32>, tensor<1x4x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x4x?x16xf16>
    "func.return"(%88, %89, %arg4, %arg4) : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, index, index) -> ()
  }) {attn.partitioned} : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x4x?x16xf16>}, {}], function_type = (tensor<1x2x?x16xf16>, index) -> (tensor<1x2x?x16xf16>, index), res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x4x?x16xf16>}, {}], sym_name = "heads"}> ({
  ^bb0(%arg0: tensor<1x2x?x16xf16>, %arg1: index):
    %0 = "arith.constant"() <{value = 1 : index}> : () -> index
    %1 = "arith.constant"() <{value = 4 : index}> : () -> index
    %2 = "attn.rank"() : () -> index
    %3 = "attn.range"(%0) : (index) -> !attn.index_set
    %4 = "attn.part"(%1, %2) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %5 = "attn.range"(%arg1) : (index) -> !attn.index_set
    %6 = "tensor.empty"(%arg1) : (index) -> tensor<1x2x?x16xf16>
    %7 = "tensor.empty"(%arg1) : (index) -> tensor<1x2x?xf32>
    %8:2 = "attn.local_sdpa"(%3, %4, %5, %4, %5, %arg1, %arg1, %arg0, %arg0, %arg0, %6, %7) <{group_size = 1 : i64, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?xf32>) -> (tensor<1x2x?x16xf16>, tensor<1x2x?xf32>)
    %9 = "attn.local_sdpa_backward"(%3, %4, %5, %4, %5, %arg1, %arg1, %arg0, %arg0, %arg0, %8#0, %8#1, %arg0, %6) <{group_size = 1 : i64, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0>, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?xf32>, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>) -> tensor<1x2x?x16xf16>
    "func.return"(%9, %arg1) : (tensor<1x2x?x16xf16>, index) -> ()
  }) {attn.partitioned} : () -> ()
}) : () -> ()

