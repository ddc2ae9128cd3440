"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["cp"], axis_sizes = array<i64: 4>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x256xf16>}], function_type = (tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, tensor<1x8x64x256xf16>) -> tensor<1x8x64x16xf16>, res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}], sym_name = "bias_in_a_ring"}> ({
  ^bb0(%arg18: tensor<1x8x64x16xf16>, %arg19: tensor<1x8x64x16xf16>, %arg20: tensor<1x8x64x16xf16>, %arg21: tensor<1x8x64x256xf16>):
    %116 = "arith.constant"() <{value = 1 : index}> : () -> index
    %117 = "arith.constant"() <{value = 8 : index}> : () -> index
    %118 = "arith.constant"() <{value = 256 : index}> : () -> index
    %119 = "attn.rank"() : () -> index
    %120 = "attn.range"(%116) : (index) -> !attn.index_set
    %121 = "attn.range"(%117) : (index) -> !attn.index_set
    %122 = "attn.part"(%118, %119) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %123 = "attn.range"(%118) : (index) -> !attn.index_set
    %124 = "tensor.empty"() : () -> tensor<1x1x8x64x20xf32>
    %125 = "attn.zeros"(%124) : (tensor<1x1x8x64x20xf32>) -> tensor<1x1x8x64x20xf32>
    %126 = "arith.constant"() <{value = 4 : index}> : () -> index
    %127 = "arith.constant"() <{value = 1 : index}> : () -> index
    %128 = "arith.constant"() <{value = 3 : index}> : () -> index
    %129 = "attn.neighbor"(%119, %128) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %130 = "attn.neighbor"(%119, %127) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %131 = "attn.part"(%118, %129) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %132 = "attn.needed_keys"(%131, %122, %118, %118) <{mask = #attn.mask<>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %133 = "attn.part"(%118, %119) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %134 = "attn.part"(%118, %130) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %135 = "attn.needed_keys"(%133, %134, %118, %118) <{mask = #attn.mask<>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %136 = "attn.count"(%135) : (!attn.index_set) -> index
    %137 = "attn.count"(%122) : (!attn.index_set) -> index
    %138 = "arith.cmpi"(%136, %137) <{predicate = 0 : i64}> : (index, index) -> i1
    %139 = "scf.if"(%138) ({
      %206 = "attn.count"(%132) : (!attn.index_set) -> index
      %207 = "attn.start"(%arg19, %arg20, %130, %206, %129) <{dim = 2 : i64}> : (tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%207) : (!attn.transfer) -> ()
    }, {
      %198 = "attn.count"(%135) : (!attn.index_set) -> index
      %199 = "tensor.empty"(%198) : (index) -> tensor<1x8x?x16xf16>
      %200 = "attn.take"(%arg19, %199, %121, %135, %121, %122) : (tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x8x?x16xf16>
      %201 = "attn.count"(%135) : (!attn.index_set) -> index
      %202 = "tensor.empty"(%201) : (index) -> tensor<1x8x?x16xf16>
      %203 = "attn.take"(%arg20, %202, %121, %135, %121, %122) : (tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x8x?x16xf16>
      %204 = "attn.count"(%132) : (!attn.index_set) -> index
      %205 = "attn.start"(%200, %203, %130, %204, %129) <{dim = 2 : i64}> : (tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%205) : (!attn.transfer) -> ()
    }) : (i1) -> !attn.transfer
    %140 = "attn.count"(%122) : (!attn.index_set) -> index
    %141 = "tensor.empty"(%140) : (index) -> tensor<1x8x64x?xf16>
    %142 = "attn.pick"(%arg21, %141, %122, %123) <{dims = array<i64: 3>}> : (tensor<1x8x64x256xf16>, tensor<1x8x64x?xf16>, !attn.index_set, !attn.index_set) -> tensor<1x8x64x?xf16>
    %143 = "attn.local_sdpa_partial"(%120, %121, %122, %121, %122, %118, %118, %arg18, %arg19, %arg20, %125, %142) <{accumulate, clause_names = ["bias"], group_size = 1 : i64, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, tensor<1x1x8x64x20xf32>, tensor<1x8x64x?xf16>) -> tensor<1x1x8x64x20xf32>
    %144 = "arith.constant"() <{value = 1 : index}> : () -> index
    %145 = "arith.constant"() <{value = 1 : index}> : () -> index
    %146:2 = "scf.for"(%144, %126, %145, %143, %139) ({
    ^bb0(%arg22: index, %arg23: tensor<1x1x8x64x20xf32>, %arg24: !attn.transfer):
      %151:2 = "attn.wait"(%arg24) : (!attn.transfer) -> (tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>)
      %152 = "arith.constant"() <{value = 1 : index}> : () -> index
      %153 = "arith.addi"(%arg22, %152) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %154 = "arith.constant"() <{value = 4 : index}> : () -> index
      %155 = "arith.subi"(%154, %153) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %156 = "attn.neighbor"(%119, %155) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %157 = "attn.neighbor"(%119, %153) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %158 = "arith.constant"() <{value = 0 : index}> : () -> index
      %159 = "arith.cmpi"(%153, %158) <{predicate = 4 : i64}> : (index, index) -> i1
      %160 = "arith.cmpi"(%153, %126) <{predicate = 2 : i64}> : (index, index) -> i1
      %161 = "arith.andi"(%159, %160) : (i1, i1) -> i1
      %162 = "arith.constant"() <{value = 0 : index}> : () -> index
      %163 = "arith.select"(%161, %118, %162) : (i1, index, index) -> index
      %164 = "attn.part"(%163, %156) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %165 = "attn.needed_keys"(%164, %122, %118, %118) <{mask = #attn.mask<>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %166 = "attn.part"(%163, %119) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %167 = "attn.part"(%118, %157) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %168 = "attn.needed_keys"(%166, %167, %118, %118) <{mask = #attn.mask<>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %169 = "attn.count"(%168) : (!attn.index_set) -> index
      %170 = "attn.count"(%122) : (!attn.index_set) -> index
      %171 = "arith.cmpi"(%169, %170) <{predicate = 0 : i64}> : (index, index) -> i1
      %172 = "scf.if"(%171) ({
        %196 = "attn.count"(%165) : (!attn.index_set) -> index
        %197 = "attn.start"(%arg19, %arg20, %157, %196, %156) <{dim = 2 : i64}> : (tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%197) : (!attn.transfer) -> ()
      }, {
        %188 = "attn.count"(%168) : (!attn.index_set) -> index
        %189 = "tensor.empty"(%188) : (index) -> tensor<1x8x?x16xf16>
        %190 = "attn.take"(%arg19, %189, %121, %168, %121, %122) : (tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x8x?x16xf16>
        %191 = "attn.count"(%168) : (!attn.index_set) -> index
        %192 = "tensor.empty"(%191) : (index) -> tensor<1x8x?x16xf16>
        %193 = "attn.take"(%arg20, %192, %121, %168, %121, %122) : (tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x8x?x16xf16>
        %194 = "attn.count"(%165) : (!attn.index_set) -> index
        %195 = "attn.start"(%190, %193, %157, %194, %156) <{dim = 2 : i64}> : (tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%195) : (!attn.transfer) -> ()
      }) : (i1) -> !attn.transfer
      %173 = "arith.constant"() <{value = 4 : index}> : () -> index
      %174 = "arith.subi"(%173, %arg22) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %175 = "attn.neighbor"(%119, %174) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %176 = "arith.constant"() <{value = 0 : index}> : () -> index
      %177 = "arith.cmpi"(%arg22, %176) <{predicate = 4 : i64}> : (index, index) -> i1
      %178 = "arith.cmpi"(%arg22, %126) <{predicate = 2 : i64}> : (index, index) -> i1
      %179 = "arith.andi"(%177, %178) : (i1, i1) -> i1
      %180 = "arith.constant"() <{value = 0 : index}> : () -> index
      %181 = "arith.select"(%179, %118, %180) : (i1, index, index) -> index
      %182 = "attn.part"(%181, %175) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %183 = "attn.needed_keys"(%182, %122, %118, %118) <{mask = #attn.mask<>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %184 = "attn.count"(%183) : (!attn.index_set) -> index
      %185 = "tensor.empty"(%184) : (index) -> tensor<1x8x64x?xf16>
      %186 = "attn.pick"(%arg21, %185, %183, %123) <{dims = array<i64: 3>}> : (tensor<1x8x64x256xf16>, tensor<1x8x64x?xf16>, !attn.index_set, !attn.index_set) -> tensor<1x8x64x?xf16>
      %187 = "attn.local_sdpa_partial"(%120, %121, %122, %121, %183, %118, %118, %arg18, %151#0, %151#1, %arg23, %186) <{accumulate, clause_names = ["bias"], group_size = 1 : i64, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>, tensor<1x1x8x64x20xf32>, tensor<1x8x64x?xf16>) -> tensor<1x1x8x64x20xf32>
      "scf.yield"(%187, %172) : (tensor<1x1x8x64x20xf32>, !attn.transfer) -> ()
    }) : (index, index, index, tensor<1x1x8x64x20xf32>, !attn.transfer) -> (tensor<1x1x8x64x20xf32>, !attn.transfer)
    %147:2 = "attn.wait"(%146#1) : (!attn.transfer) -> (tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>)
    %148 = "tensor.empty"() : () -> tensor<1x8x64x16xf16>
    %149 = "tensor.empty"() : () -> tensor<1x8x64xf32>
    %150:2 = "attn.merge"(%146#0, %148, %149) <{scale = 1.000000e+00 : f64}> : (tensor<1x1x8x64x20xf32>, tensor<1x8x64x16xf16>, tensor<1x8x64xf32>) -> (tensor<1x8x64x16xf16>, tensor<1x8x64xf32>)
    "func.return"(%150#0) : (tensor<1x8x64x16xf16>) -> ()
  }) {attn.partitioned} : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}]>, attn.whole_type = tensor<8xf32>}], function_type = (tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, tensor<8xf32>) -> tensor<1x8x64x16xf16>, res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}], sym_name = "sinks_in_a_ring"}> ({
  ^bb0(%arg11: tensor<1x8x64x16xf16>, %arg12: tensor<1x8x64x16xf16>, %arg13: tensor<1x8x64x16xf16>, %arg14: tensor<8xf32>):
    %30 = "arith.constant"() <{value = 1 : index}> : () -> index
    %31 = "arith.constant"() <{value = 8 : index}> : () -> index
    %32 = "arith.constant"() <{value = 256 : index}> : () -> index
    %33 = "attn.rank"() : () -> index
    %34 = "attn.range"(%30) : (index) -> !attn.index_set
    %35 = "attn.range"(%31) : (index) -> !attn.index_set
    %36 = "attn.part"(%32, %33) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %37 = "attn.variant"() <{softcap = 3.000000e+01 : f64}> : () -> !attn.variant
    %38 = "tensor.empty"() : () -> tensor<1x1x8x64x20xf32>
    %39 = "attn.zeros"(%38) : (tensor<1x1x8x64x20xf32>) -> tensor<1x1x8x64x20xf32>
    %40 = "arith.constant"() <{value = 4 : index}> : () -> index
    %41 = "arith.constant"() <{value = 1 : index}> : () -> index
    %42 = "arith.constant"() <{value = 3 : index}> : () -> index
    %43 = "attn.neighbor"(%33, %42) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %44 = "attn.neighbor"(%33, %41) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
    %45 = "attn.part"(%32, %43) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %46 = "attn.needed_keys"(%45, %36, %32, %32) <{mask = #attn.mask<>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %47 = "attn.part"(%32, %33) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %48 = "attn.part"(%32, %44) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %49 = "attn.needed_keys"(%47, %48, %32, %32) <{mask = #attn.mask<>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %50 = "attn.count"(%49) : (!attn.index_set) -> index
    %51 = "attn.count"(%36) : (!attn.index_set) -> index
    %52 = "arith.cmpi"(%50, %51) <{predicate = 0 : i64}> : (index, index) -> i1
    %53 = "scf.if"(%52) ({
      %114 = "attn.count"(%46) : (!attn.index_set) -> index
      %115 = "attn.start"(%arg12, %arg13, %44, %114, %43) <{dim = 2 : i64}> : (tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%115) : (!attn.transfer) -> ()
    }, {
      %106 = "attn.count"(%49) : (!attn.index_set) -> index
      %107 = "tensor.empty"(%106) : (index) -> tensor<1x8x?x16xf16>
      %108 = "attn.take"(%arg12, %107, %35, %49, %35, %36) : (tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x8x?x16xf16>
      %109 = "attn.count"(%49) : (!attn.index_set) -> index
      %110 = "tensor.empty"(%109) : (index) -> tensor<1x8x?x16xf16>
      %111 = "attn.take"(%arg13, %110, %35, %49, %35, %36) : (tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x8x?x16xf16>
      %112 = "attn.count"(%46) : (!attn.index_set) -> index
      %113 = "attn.start"(%108, %111, %44, %112, %43) <{dim = 2 : i64}> : (tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>, index, index, index) -> !attn.transfer
      "scf.yield"(%113) : (!attn.transfer) -> ()
    }) : (i1) -> !attn.transfer
    %54 = "attn.local_sdpa_partial"(%34, %35, %36, %35, %36, %32, %32, %arg11, %arg12, %arg13, %39, %37) <{accumulate, clause_names = ["variant"], group_size = 1 : i64, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, tensor<1x1x8x64x20xf32>, !attn.variant) -> tensor<1x1x8x64x20xf32>
    %55 = "arith.constant"() <{value = 1 : index}> : () -> index
    %56 = "arith.constant"() <{value = 1 : index}> : () -> index
    %57:2 = "scf.for"(%55, %40, %56, %54, %53) ({
    ^bb0(%arg15: index, %arg16: tensor<1x1x8x64x20xf32>, %arg17: !attn.transfer):
      %62:2 = "attn.wait"(%arg17) : (!attn.transfer) -> (tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>)
      %63 = "arith.constant"() <{value = 1 : index}> : () -> index
      %64 = "arith.addi"(%arg15, %63) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %65 = "arith.constant"() <{value = 4 : index}> : () -> index
      %66 = "arith.subi"(%65, %64) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %67 = "attn.neighbor"(%33, %66) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %68 = "attn.neighbor"(%33, %64) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %69 = "arith.constant"() <{value = 0 : index}> : () -> index
      %70 = "arith.cmpi"(%64, %69) <{predicate = 4 : i64}> : (index, index) -> i1
      %71 = "arith.cmpi"(%64, %40) <{predicate = 2 : i64}> : (index, index) -> i1
      %72 = "arith.andi"(%70, %71) : (i1, i1) -> i1
      %73 = "arith.constant"() <{value = 0 : index}> : () -> index
      %74 = "arith.select"(%72, %32, %73) : (i1, index, index) -> index
      %75 = "attn.part"(%74, %67) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %76 = "attn.needed_keys"(%75, %36, %32, %32) <{mask = #attn.mask<>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %77 = "attn.part"(%74, %33) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %78 = "attn.part"(%32, %68) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %79 = "attn.needed_keys"(%77, %78, %32, %32) <{mask = #attn.mask<>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %80 = "attn.count"(%79) : (!attn.index_set) -> index
      %81 = "attn.count"(%36) : (!attn.index_set) -> index
      %82 = "arith.cmpi"(%80, %81) <{predicate = 0 : i64}> : (index, index) -> i1
      %83 = "scf.if"(%82) ({
        %104 = "attn.count"(%76) : (!attn.index_set) -> index
        %105 = "attn.start"(%arg12, %arg13, %68, %104, %67) <{dim = 2 : i64}> : (tensor<1x8x64x16xf16>, tensor<1x8x64x16xf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%105) : (!attn.transfer) -> ()
      }, {
        %96 = "attn.count"(%79) : (!attn.index_set) -> index
        %97 = "tensor.empty"(%96) : (index) -> tensor<1x8x?x16xf16>
        %98 = "attn.take"(%arg12, %97, %35, %79, %35, %36) : (tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x8x?x16xf16>
        %99 = "attn.count"(%79) : (!attn.index_set) -> index
        %100 = "tensor.empty"(%99) : (index) -> tensor<1x8x?x16xf16>
        %101 = "attn.take"(%arg13, %100, %35, %79, %35, %36) : (tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x8x?x16xf16>
        %102 = "attn.count"(%76) : (!attn.index_set) -> index
        %103 = "attn.start"(%98, %101, %68, %102, %67) <{dim = 2 : i64}> : (tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>, index, index, index) -> !attn.transfer
        "scf.yield"(%103) : (!attn.transfer) -> ()
      }) : (i1) -> !attn.transfer
      %84 = "arith.constant"() <{value = 4 : index}> : () -> index
      %85 = "arith.subi"(%84, %arg15) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
      %86 = "attn.neighbor"(%33, %85) <{axes = ["cp"], mesh = @mesh}> : (index, index) -> index
      %87 = "arith.constant"() <{value = 0 : index}> : () -> index
      %88 = "arith.cmpi"(%arg15, %87) <{predicate = 4 : i64}> : (index, index) -> i1
      %89 = "arith.cmpi"(%arg15, %40) <{predicate = 2 : i64}> : (index, index) -> i1
      %90 = "arith.andi"(%88, %89) : (i1, i1) -> i1
      %91 = "arith.constant"() <{value = 0 : index}> : () -> index
      %92 = "arith.select"(%90, %32, %91) : (i1, index, index) -> index
      %93 = "attn.part"(%92, %86) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
      %94 = "attn.needed_keys"(%93, %36, %32, %32) <{mask = #attn.mask<>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
      %95 = "attn.local_sdpa_partial"(%34, %35, %36, %35, %94, %32, %32, %arg11, %62#0, %62#1, %arg16, %37) <{accumulate, clause_names = ["variant"], group_size = 1 : i64, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x8x64x16xf16>, tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>, tensor<1x1x8x64x20xf32>, !attn.variant) -> tensor<1x1x8x64x20xf32>
      "scf.yield"(%95, %83) : (tensor<1x1x8x64x20xf32>, !attn.transfer) -> ()
    }) : (index, index, index, tensor<1x1x8x64x20xf32>, !attn.transfer) -> (tensor<1x1x8x64x20xf32>, !attn.transfer)
    %58:2 = "attn.wait"(%57#1) : (!attn.transfer) -> (tensor<1x8x?x16xf16>, tensor<1x8x?x16xf16>)
    %59 = "tensor.empty"() : () -> tensor<1x8x64x16xf16>
    %60 = "tensor.empty"() : () -> tensor<1x8x64xf32>
    %61:2 = "attn.merge"(%57#0, %59, %60, %arg14) <{scale = 3.000000e+01 : f64}> : (tensor<1x1x8x64x20xf32>, tensor<1x8x64x16xf16>, tensor<1x8x64xf32>, tensor<8xf32>) -> (tensor<1x8x64x16xf16>, tensor<1x8x64xf32>)
    "func.return"(%61#0) : (tensor<1x8x64x16xf16>) -> ()
  }) {attn.partitioned} : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x256xf16>}, {attn.sharding = #attn.sharding<@mesh, [{cp}]>, attn.whole_type = tensor<8xf32>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}]>, attn.whole_type = tensor<1x256xi32>}], function_type = (tensor<1x2x256x16xf16>, tensor<1x2x256x256xf16>, tensor<2xf32>, tensor<1x256xi32>) -> tensor<1x2x256x16xf16>, res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}], sym_name = "clauses_follow_heads"}> ({
  ^bb0(%arg7: tensor<1x2x256x16xf16>, %arg8: tensor<1x2x256x256xf16>, %arg9: tensor<2xf32>, %arg10: tensor<1x256xi32>):
    %20 = "arith.constant"() <{value = 1 : index}> : () -> index
    %21 = "arith.constant"() <{value = 8 : index}> : () -> index
    %22 = "arith.constant"() <{value = 256 : index}> : () -> index
    %23 = "attn.rank"() : () -> index
    %24 = "attn.range"(%20) : (index) -> !attn.index_set
    %25 = "attn.part"(%21, %23) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %26 = "attn.range"(%22) : (index) -> !attn.index_set
    %27 = "tensor.empty"() : () -> tensor<1x2x256x16xf16>
    %28 = "tensor.empty"() : () -> tensor<1x2x256xf32>
    %29:2 = "attn.local_sdpa"(%24, %25, %26, %25, %26, %22, %22, %arg7, %arg7, %arg7, %27, %28, %arg8, %arg10, %arg10, %arg9) <{clause_names = ["bias", "query_segments", "key_segments", "sinks"], group_size = 1 : i64, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256xf32>, tensor<1x2x256x256xf16>, tensor<1x256xi32>, tensor<1x256xi32>, tensor<2xf32>) -> (tensor<1x2x256x16xf16>, tensor<1x2x256xf32>)
    "func.return"(%29#0) : (tensor<1x2x256x16xf16>) -> ()
  }) {attn.partitioned} : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}]>, attn.whole_type = tensor<1x8x256xf32>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {}, {}]>, attn.whole_type = tensor<1x1x256x256xf16>}], function_type = (tensor<1x2x256x16xf16>, tensor<1x2x256xf32>, tensor<1x1x256x256xf16>) -> tensor<1x1x256x256xf16>, res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}, {}, {}]>, attn.whole_type = tensor<1x1x256x256xf16>}], sym_name = "shared_bias_is_summed_in_f32"}> ({
  ^bb0(%arg4: tensor<1x2x256x16xf16>, %arg5: tensor<1x2x256xf32>, %arg6: tensor<1x1x256x256xf16>):
    %9 = "arith.constant"() <{value = 1 : index}> : () -> index
    %10 = "arith.constant"() <{value = 8 : index}> : () -> index
    %11 = "arith.constant"() <{value = 256 : index}> : () -> index
    %12 = "attn.rank"() : () -> index
    %13 = "attn.range"(%9) : (index) -> !attn.index_set
    %14 = "attn.part"(%10, %12) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %15 = "attn.range"(%11) : (index) -> !attn.index_set
    %16 = "tensor.empty"() : () -> tensor<1x1x256x256xf32>
    %17 = "attn.local_bias_backward"(%13, %14, %15, %14, %15, %11, %11, %arg4, %arg4, %arg4, %arg4, %arg5, %arg4, %16, %arg6) <{clause_names = ["bias"], group_size = 1 : i64, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256xf32>, tensor<1x2x256x16xf16>, tensor<1x1x256x256xf32>, tensor<1x1x256x256xf16>) -> tensor<1x1x256x256xf32>
    %18 = "tensor.empty"() : () -> tensor<1x1x256x256xf16>
    %19 = "attn.all_reduce"(%17, %18) <{axes = ["cp"], mesh = @mesh}> : (tensor<1x1x256x256xf32>, tensor<1x1x256x256xf16>) -> tensor<1x1x256x256xf16>
    "func.return"(%19) : (tensor<1x1x256x256xf16>) -> ()
  }) {attn.partitioned} : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}]>, attn.whole_type = tensor<1x8x256xf32>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {}, {}]>, attn.whole_type = tensor<1x1x256x256xf16>}, {attn.sharding = #attn.sharding<@mesh, [{cp}]>, attn.whole_type = tensor<8xf32>}], function_type = (tensor<1x2x256x16xf16>, tensor<1x2x256xf32>, tensor<1x1x256x256xf16>, tensor<2xf32>) -> tensor<1x2x256x16xf16>, res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>, attn.whole_type = tensor<1x8x256x16xf16>}], sym_name = "unused_gradients_cost_nothing"}> ({
  ^bb0(%arg0: tensor<1x2x256x16xf16>, %arg1: tensor<1x2x256xf32>, %arg2: tensor<1x1x256x256xf16>, %arg3: tensor<2xf32>):
    %0 = "arith.constant"() <{value = 1 : index}> : () -> index
    %1 = "arith.constant"() <{value = 8 : index}> : () -> index
    %2 = "arith.constant"() <{value = 256 : index}> : () -> index
    %3 = "attn.rank"() : () -> index
    %4 = "attn.range"(%0) : (index) -> !attn.index_set
    %5 = "attn.part"(%1, %3) <{mesh = @mesh, split = #attn.split<{cp}>}> : (index, index) -> !attn.index_set
    %6 = "attn.range"(%2) : (index) -> !attn.index_set
    %7 = "tensor.empty"() : () -> tensor<1x2x256x16xf16>
    %8 = "attn.local_sdpa_backward"(%4, %5, %6, %5, %6, %2, %2, %arg0, %arg0, %arg0, %arg0, %arg1, %arg0, %arg2, %7) <{clause_names = ["bias"], group_size = 1 : i64, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0>, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256x16xf16>, tensor<1x2x256xf32>, tensor<1x2x256x16xf16>, tensor<1x1x256x256xf16>, tensor<1x2x256x16xf16>) -> tensor<1x2x256x16xf16>
    "func.return"(%8) : (tensor<1x2x256x16xf16>) -> ()
  }) {attn.partitioned} : () -> ()
}) : () -> ()

