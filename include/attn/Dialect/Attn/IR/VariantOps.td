//===- VariantOps.td - Local ops for the variants of attention ------------===//

#ifndef ATTN_DIALECT_ATTN_IR_VARIANTOPS_TD
#define ATTN_DIALECT_ATTN_IR_VARIANTOPS_TD

include "attn/Dialect/Attn/IR/LocalOps.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Attn_VariantOp : Attn_Op<"variant", [
    Pure, IsolatedFromAbove, Attn_VariantOwnerOpInterface]> {
  let summary = "The regions and the numbers of a variant of local attention";
  let description = [{
    ```mlir
    %variant = attn.variant {softcap = 30.0} where { ... }
    ```

    They mean what they do on `attn.sdpa`, under the same rules. All steps of a
    ring share the op through their clause `variant`. The regions stay on
    tensors when the local ops are bufferized.

    `lists_each_head` and `finds_maxima` say what a rank's tensors no longer show. With
    `lists_each_head`, the heads of `key_blocks` are those of Q and not of K.
    With `finds_maxima`, the reference of a partial softmax is its largest score.
  }];
  let arguments = !con(Attn_VariantAttributes,
                       (ins UnitAttr:$lists_each_head, UnitAttr:$finds_maxima,
                            UnitAttr:$eight_bit_products));
  let useCustomPropertiesEncoding = 1;
  let regions = Attn_VariantRegions;
  let results = (outs Attn_VariantType:$result);
  let assemblyFormat = "attr-dict `` custom<Bodies>($bodies)";
  let extraClassDeclaration = Attn_VariantDeclaration;
  let hasRegionVerifier = 1;
}

def Attn_LocalWeightSumsOp : Attn_LocalOp<"local_weight_sums",
    [Attn_LocalAttentionOpInterface]> {
  let summary = "What some keys add to the sums that a large `lse` has lost";
  let description = [{
    Where a `bias` or a `score` region moves a whole row far from zero, `lse`
    rounds to about the row's largest score, and the weights `exp(score - lse)`
    no longer add up to 1. For each query whose `lse` is finite and beyond 128
    in magnitude, this op gives the sum of those weights over its keys. Other
    queries get 0.

    It takes the index sets, Q, K and clauses of `attn.local_sdpa_backward`.
    The local backward ops take the total over all keys as their clause
    `weight_sums`, add the weight of the sink, and divide by the result.
  }];
  let arguments = !con(
    (ins Attn_IndexSetType:$batches,
         Attn_IndexSetType:$query_heads, Attn_IndexSetType:$query_rows,
         Attn_IndexSetType:$key_heads, Attn_IndexSetType:$key_rows,
         Index:$query_length, Index:$key_length,
         Attn_Local:$query, Attn_Local:$key, Attn_Local:$lse, Attn_Local:$sums),
    Attn_ClauseOperands, Attn_LocalAttentionAttributes, Attn_ClauseNames);
  let assemblyFormat = !strconcat(Attn_LocalSetsFormat, [{
    `ins` `(` $query `,` $key `,` $lse `:`
              type($query) `,` type($key) `,` type($lse) `)`
  }], Attn_ClausesFormat, [{
    `outs` `(` $sums `:` type($sums) `)` attr-dict (`->` type($results)^)?
  }]);
  let extraClassDeclaration = Attn_ClausesDeclaration # [{
    /// For code that all local attention shares. K stands in for V.
    Value getValue() { return getKey(); }
    MutableOperandRange getDpsInitsMutable() { return getSumsMutable(); }
  }];
}

def Attn_LocalBiasBackwardOp : Attn_LocalOp<"local_bias_backward",
    [Attn_LocalAttentionOpInterface]> {
  let summary = "What some queries and keys add to the gradient of `bias`";
  let description = [{
    Takes the inputs of `attn.local_sdpa_backward`. `dbias` has a column for
    each key. Its other dimensions are those of `bias`, and are summed over
    where they are 1. It may have the type of `lse` for its elements.
  }];
  let arguments = !con(Attn_LocalAttentionInputs,
    (ins Attn_Local:$out, Attn_Local:$lse, Attn_Local:$dout, Attn_Local:$dbias),
    Attn_ClauseOperands, Attn_LocalAttentionAttributes, Attn_ClauseNames);
  let assemblyFormat = !strconcat(Attn_LocalSetsFormat,
    Attn_LocalBackwardInputsFormat, Attn_ClausesFormat, [{
    `outs` `(` $dbias `:` type($dbias) `)` attr-dict (`->` type($results)^)?
  }]);
  let extraClassDeclaration = Attn_ClausesDeclaration # [{
    MutableOperandRange getDpsInitsMutable() { return getDbiasMutable(); }
  }];
}

def Attn_LocalCaptureBackwardOp : Attn_LocalOp<"local_capture_backward",
    [Attn_LocalAttentionOpInterface]> {
  let summary = "What some queries and keys add to the gradient of a capture";
  let description = [{
    Takes the inputs of `attn.local_sdpa_backward`. `gradient` has the shape of
    the capture with the number `capture`, and any elements of 16 bits or more.
  }];

  let arguments = !con(Attn_LocalAttentionInputs,
    (ins Attn_Local:$out, Attn_Local:$lse, Attn_Local:$dout,
         Attn_Local:$gradient, Attn_DimAttr:$capture, UnitAttr:$deterministic),
    Attn_ClauseOperands, Attn_LocalAttentionAttributes, Attn_ClauseNames);
  let assemblyFormat = !strconcat(Attn_LocalSetsFormat,
    Attn_LocalBackwardInputsFormat, Attn_ClausesFormat, [{
    `outs` `(` $gradient `:` type($gradient) `)`
    attr-dict (`->` type($results)^)?
  }]);
  let useCustomPropertiesEncoding = 1;
  let extraClassDeclaration = Attn_ClausesDeclaration # [{
    MutableOperandRange getDpsInitsMutable() { return getGradientMutable(); }
  }];
}

def Attn_LocalRowBackwardOp : Attn_LocalOp<"local_row_backward"> {
  let summary = "What some queries add to a gradient that needs no keys";
  let description = [{
    `gradient` is that of the sinks if it has one dimension. Otherwise it is
    that of a bias with one column, and is summed over where its extent is 1.
    The only clauses are `dlse`, `segments`, `sinks` and `weight_sums`.
  }];
  let arguments = !con(
    (ins Attn_Local:$out, Attn_Local:$lse, Attn_Local:$dout,
         Attn_Local:$gradient), Attn_ClauseOperands, Attn_ClauseNames);
  let assemblyFormat = !strconcat(Attn_LocalOutputsFormat, Attn_ClausesFormat, [{
    `outs` `(` $gradient `:` type($gradient) `)`
    attr-dict (`->` type($results)^)?
  }]);
  let extraClassDeclaration = Attn_ClausesDeclaration # [{
    MutableOperandRange getDpsInitsMutable() { return getGradientMutable(); }
  }];
}

class Attn_ElementsOp<string mnemonic> : Attn_MoveOp<mnemonic,
    (ins DenseI64ArrayAttr:$dims, Variadic<Attn_IndexSetType>:$subsets,
         Variadic<Attn_IndexSetType>:$sets),
    "`dims` $dims `at` ` ` `[` $subsets `]` `of` ` ` `[` $sets `]`",
    [SameVariadicOperandSize]>;

def Attn_PickOp : Attn_ElementsOp<"pick"> {
  let summary = "Packs some positions of a clause's tensor";
  let description = [{
    ```mlir
    %block = attn.pick dims [3] at [%arrived] of [%all_keys]
        ins(%bias : tensor<1x8x64x256xf16>) outs(%empty : tensor<1x8x64x?xf16>)
        -> tensor<1x8x64x?xf16>
    ```

    Along each of `dims`, the source holds one of `sets` and the destination a
    subset of it. f32 is rounded to the destination's elements.

    - (P1) Both have the same rank, from 1 to 4.
    - (P2) `dims` ascend, exist, and have two sets each. The others agree.
  }];
}

def Attn_PlaceOp : Attn_ElementsOp<"place"> {
  let summary = "Adds to some positions of a clause's gradient";
  let description = [{
    The transpose of `attn.pick`: the source holds the subsets. The rest of the
    destination is kept.
  }];
}

#endif // ATTN_DIALECT_ATTN_IR_VARIANTOPS_TD
