//===- WholeOps.td - Ops on whole tensors ---------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_WHOLEOPS_TD
#define ATTN_DIALECT_ATTN_IR_WHOLEOPS_TD

include "attn/Dialect/Attn/IR/AttnInterfaces.td"
include "attn/Dialect/Attn/IR/ClauseBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Attn_MeshOp : Attn_Op<"mesh", [Symbol, HasParent<"ModuleOp">]> {
  let summary = "Arranges the ranks along named axes";
  let description = [{
    ```mlir
    attn.mesh @mesh <dp = 2, cp = 4, tp = 2>
    ```

    Ranks are numbered row-major over the axes. A module without a mesh has one
    rank.

    - (M1) A module has at most one mesh.
    - (M2) Each axis has one size and a name of its own.
    - (M3) Sizes are positive.
    - (M4) There are at most 65,536 ranks.
    - (M5) `attn.micro_batches` is from 1 to 1,024. It adds the axis `micro`,
      along which there are no further ranks: each computes all its indices, in
      turn.

    The attributes `attn.links`, `attn.flops` and `attn.memory_limit` describe
    the machine to the cost model.
  }];
  let arguments = (ins
    SymbolNameAttr:$sym_name,
    StrArrayAttr:$axis_names,
    DenseI64ArrayAttr:$axis_sizes);
  let assemblyFormat = [{
    $sym_name custom<MeshAxes>($axis_names, $axis_sizes) attr-dict
  }];
  let hasVerifier = 1;
}

def Attn_ShardOp : Attn_Op<"shard", [
    Pure, AllTypesMatch<["input", "result"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>,
    DeclareOpInterfaceMethods<Attn_ShardableOpInterface>]> {
  let summary = "Pins the sharding of a value";
  let description = [{
    ```mlir
    %y = attn.shard %x <@mesh, [{dp}, ?]> : tensor<8x128xf32>
    ```

    The result equals the input. `-attn-partition` replaces the op with whatever
    communication the change of sharding needs.

    These rules hold for every sharding, on arguments and results too:

    - (S1) It names the module's mesh, and only axes of that mesh.
    - (S2) It names no axis twice.
    - (S3) It has one entry for each dimension of a ranked tensor.
    - (S4) A layout follows at least one axis.
    - (S5) A stripe has from 1 to 2^31 - 1 positions.
    - (S6) There is one weight for each part. None is negative, and their sum is
      from 1 to 2^31 - 1.
    - (S7) A stage is an index of an axis other than `micro`. An argument or a
      result needs a dimension to have one.

    Without a stage, this op leaves that to propagation.
  }];
  let arguments = (ins AnyRankedTensor:$input, Attn_ShardingAttr:$sharding);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input $sharding attr-dict `:` type($result)";
  let hasFolder = 1;
}

class Attn_AttentionOp<string mnemonic, dag ownOperands,
                       dag ownAttributes = (ins)>
    : Attn_Op<mnemonic, [
        Pure, IsolatedFromAbove, Attn_WholeAttentionOpInterface,
        Attn_VariantOwnerOpInterface,
        DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>,
        DeclareOpInterfaceMethods<SymbolUserOpInterface>,
        DeclareOpInterfaceMethods<Attn_ShardableOpInterface>]> {
  let arguments = !con(
    (ins AnyRankedTensor:$query, AnyRankedTensor:$key, AnyRankedTensor:$value),
    ownOperands, Attn_ClauseOperands,
    (ins UnitAttr:$deterministic, OptionalAttr<Attn_RealAttr>:$scale,
         OptionalAttr<Attn_MaskAttr>:$mask,
         OptionalAttr<Attn_StrategyAttr>:$strategy),
    ownAttributes, Attn_VariantAttributes, Attn_ClauseNames);
  let regions = Attn_VariantRegions;
  let extraClassDeclaration = !strconcat(
    Attn_ClausesDeclaration, Attn_VariantDeclaration, [{
    int64_t getGroupSize() {
      return getQuery().getType().getDimSize(kHeadDim) /
             getKey().getType().getDimSize(kHeadDim);
    }
  }]);
  let hasCanonicalizeMethod = 1;
  let useCustomPropertiesEncoding = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Attn_SdpaOp : Attn_AttentionOp<"sdpa", (ins),
    (ins UnitAttr:$eight_bit_products)> {
  let summary = "Scaled dot-product attention";
  let description = [{
    ```mlir
    %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<causal>}
        : (tensor<2x8x?x64xf16>, tensor<2x2x?x64xf16>, tensor<2x2x?x64xf16>)
        -> (tensor<2x8x?x64xf16>, tensor<2x8x?xf32>)
    ```

    Q is `[B, H, Sq, D]`, K `[B, G, Sk, D]`, V `[B, G, Sk, Dv]`, `out`
    `[B, H, Sq, Dv]` and `lse` `[B, H, Sq]`. Query head `h` reads K/V head
    `h / (H / G)`. `out` is `softmax(scale Q K^T) V` over the pairs that `mask`
    allows, and `lse` the natural logarithm of the softmax denominator. A query
    with no key gives zeros and `-inf`. `scale` defaults to `1 / sqrt(D)`.

    | Clause | Meaning |
    |---|---|
    | `bias(%b : T)` | `[B, H, Sq, Sk]` of Q's or `lse`'s elements, added to the scores |
    | `allow(%m : T)` | `[B, H, Sq, Sk]` of i1; false excludes a pair |
    | `segments(%qs, %ks : T, T)` | `[B, Sq]` and `[B, Sk]` of i32; a pair needs equal ids that are not negative |
    | `documents(%offsets : T)` | `[N]` of i32: the function's argument with `attn.documents`. A document starts at each offset, and a pair needs to be in one. Offsets count through all batch entries |
    | `query_offsets(%o : T)` | `[S + 1]` of i32, for a ragged batch: B is 1, and sequence `s` has the queries from `o[s]` up to `o[s + 1]`. Other queries have no key |
    | `key_offsets(%o : T)` | The same for the keys |
    | `pages(%table : T)` | `[S, N]` of i32. K and V are pools `[P, G, C, D]`, and key `j` of sequence `s` is row `j % C` of page `table[s, j / C]`. Sk is `N C` |
    | `key_lengths(%n : T)` | `[S]` of i32; only the keys below `n[s]` exist. One above those that are stored fails the call |
    | `key_blocks(%t : T)` | `[B, Hl, ceil(Sq / R), K]` of i32, with the attribute `block_size = [R, C]`. Query `i` sees key `j` only if `j / C` is in list `i / R`. Hl is 1, G or H. An entry that names no key, such as -1, is ignored |
    | `head_scales(%k, %v : T, T)` | `[S, G]` of f32, which multiply K and V of eight bits |
    | `token_scales(%k, %v : T, T)` | The same for each row: they have K's first three dimensions |
    | `sinks(%s : T)` | `[H]` of f32; one more logit in each softmax |
    | `seed(%s : tensor<i64>)` | Decides which pairs `dropout` drops |
    | `scale(%s : T)` | One element like those of `lse`. It multiplies the attribute `scale`, whose default is then 1 |
    | `captures(%t, ... : T, ...)` | Tensors for the regions to read |

    A score is `scale q.k`, then `softcap * tanh(s / softcap)`, then what the
    region `score` makes of `(%s, %b, %h, %i, %j)`, plus the bias. The region
    `where` maps `(%b, %h, %i, %j)` to whether a pair is allowed. Both also get
    the captures.

    Without `query_offsets`, a sequence is a batch entry, and S is B. Masks,
    regions and dropout see each sequence as a batch entry of its own lengths.
    Offsets that fall or leave their tensor fail the call, and so does a page
    number outside the pool if a query may see that page.

    An optional third result, of the type of `lse`, has the largest allowed score
    of each query, or `-inf`. The sink is none of them.

    With `eight_bit_products`, Q and the weights may be rounded to f8E4M3FN,
    which K and V must have. A Q of that type implies it.

    With `deterministic`, the bits of a sequence's results do not depend on the
    other sequences.

    `-attn-partition` replaces the op with `attn.local_sdpa`, or with
    `attn.local_sdpa_partial` and `attn.merge`.

    - (A1) The tensors have the ranks above.
    - (A2) Q, K, V and `out` share one of f16, bf16, f32 and f64. `lse` is f32,
      or f64 for f64. Unless Q has f64, K and V may both have f8E4M3FN or i8,
      and only then one kind of scales. If all three have f8E4M3FN, `out` has f16
      or bf16.
    - (A3) Extents of the same name agree. Dynamic ones are compared at run time.
    - (A4) Only B, Sq, Sk and the extents of clauses may be dynamic.
    - (A5) G divides H, and both are from 1 to 2^24.
    - (A6) D is from 1 to 576, and Dv from 1 to 512.
    - (A7) `scale` is finite in the type of `lse`.
    - (A8) `strategy` names only axes of the mesh.
    - (A9) Any other attribute has a dialect prefix.
    - (A10) A dilated mask needs Sq = Sk, and so does `documents`.
    - (A11) A clause appears once, with the shape and the elements above. Any
      extent of `bias`, `allow` and `head_scales` may be a static 1, which is
      broadcast.
    - (A12) `softcap` is from 1e-20 to 1e20. `dropout` is from 0 to below 1, and
      above 0 needs `seed`.
    - (A13) A region has one block with the arguments above, where `%s` has the
      type of `lse`. It yields a score or an i1.
    - (A14) It has at most 512 ops: `tensor.extract`, and those of `arith` and
      `math` but for `math.ipowi`, on scalars and with the default rounding.
    - (A15) There are at most 16 captures. Their elements are f16, bf16, f32,
      f64, f8E4M3FN, i1, i8, i16, i32 or i64. A region's values may also be
      `index`.
    - (A16) `query_offsets` needs either `key_offsets` or `pages`, and
      `key_offsets` needs `query_offsets`. None of these goes with `segments`,
      `documents` or a dilated mask, nor `key_offsets` with `bias` or `allow`.
    - (A17) `key_blocks` and `block_size` come together. R and C are from 1 to
      2^20, Hl is static, and B may be a static 1. The clause does not go with
      `key_offsets`. Under `query_offsets`, R is 1 and each row of Q has a list.
      A list that names a block of the sequence twice fails the call.
    - (A18) The third result does not go with a dilated mask.
  }];
  let results = (outs AnyRankedTensor:$out, AnyRankedTensor:$lse,
                      Optional<AnyRankedTensor>:$maxima);
  let assemblyFormat = !strconcat("$query `,` $key `,` $value",
    Attn_ClausesFormat, [{ attr-dict
    `:` ` ` `(` type($query) `,` type($key) `,` type($value) `)`
    `->` ` ` `(` type($out) `,` type($lse) (`,` type($maxima)^)? `)`
    `` custom<Bodies>($bodies)
  }]);
}

def Attn_SdpaBackwardOp : Attn_AttentionOp<"sdpa_backward",
    (ins AnyRankedTensor:$out, AnyRankedTensor:$lse, AnyRankedTensor:$dout)> {
  let summary = "The gradients of attention";
  let description = [{
    ```mlir
    %dq, %dk, %dv = attn.sdpa_backward %q, %k, %v, %out, %lse, %dout
        dlse(%dlse : tensor<2x8x?xf32>) {mask = #attn.mask<causal>}
        : (...) -> (...)
    ```

    `out` and `lse` are the results of the `attn.sdpa` with the same Q, K, V,
    clauses, attributes and regions. `dout`, and optionally `dlse`, are the
    gradients that arrive at them. Those of `bias` and of `sinks` follow dV if
    the op has these clauses. After them may come one for each capture of f16,
    bf16, f32 or f64. A query with no key adds nothing to dQ, dK or dV.
    A result that nothing uses is neither computed nor sent.

    On a GPU, the f16 and bf16 kernels add up dQ in an order that varies from
    run to run. With `deterministic` they give the same bits every time, for
    seven matrix products instead of five. The gradient of a capture varies on a
    GPU too, and cannot be `deterministic` there. All else is always the same.

    `-attn-partition` replaces the op with `attn.local_sdpa_backward`. The rules
    of `attn.sdpa` hold, and each gradient has the type of its tensor. D is at
    most 512. Pages and eight-bit elements have no gradient, and under
    `key_blocks` neither has a bias with a column for each key.
  }];
  let results = (outs
    AnyRankedTensor:$dquery, AnyRankedTensor:$dkey, AnyRankedTensor:$dvalue,
    Variadic<AnyRankedTensor>:$clause_gradients);
  let assemblyFormat = !strconcat(
    "$query `,` $key `,` $value `,` $out `,` $lse `,` $dout",
    Attn_ClausesFormat, [{ attr-dict
    `:` ` ` `(` type($query) `,` type($key) `,` type($value) `,` type($out) `,`
            type($lse) `,` type($dout) `)`
    `->` ` ` `(` type($dquery) `,` type($dkey) `,` type($dvalue)
             (`,` type($clause_gradients)^)? `)` `` custom<Bodies>($bodies)
  }]);
}

#endif // ATTN_DIALECT_ATTN_IR_WHOLEOPS_TD
