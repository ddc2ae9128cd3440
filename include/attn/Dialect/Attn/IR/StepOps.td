//===- StepOps.td - Attention in several steps ----------------------------===//
//
// What `-attn-partition` builds rings, `split_kv` and dilated branches from.
//
// A *partial softmax* of shape [n, B, H, Sq, W] is a stack of n results over
// different keys, before normalisation. A row has a reference score, the sum of
// the weights relative to it, two unused numbers and the weighted sum of the
// value rows, padded to a multiple of 4. A row of zeros has met no key.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_STEPOPS_TD
#define ATTN_DIALECT_ATTN_IR_STEPOPS_TD

include "attn/Dialect/Attn/IR/LocalOps.td"

def Attn_LocalSdpaPartialOp : Attn_LocalAttentionOp<"local_sdpa_partial",
    !con((ins Attn_Local:$partial), Attn_LocalAttentionAttributes,
         (ins UnitAttr:$accumulate), Attn_LocalForwardClauses),
    !strconcat(Attn_LocalForwardInputsFormat, Attn_ClausesFormat,
               "`outs` `(` $partial `:` type($partial) `)`"),
    [], "(`accumulate` $accumulate^)?"> {
  let summary = "Attention over some keys, left open for more";
  let description = [{
    Like `attn.local_sdpa`, but gives a partial softmax with a stack of one.
    With `accumulate`, the result also covers what `partial` has met before.
    It takes no `sinks`, which join in `attn.merge`.
  }];
  let extraClassDeclaration = Attn_ClausesDeclaration # [{
    MutableOperandRange getDpsInitsMutable() { return getPartialMutable(); }
  }];
}

def Attn_LocalSdpaFinishOp : Attn_LocalAttentionOp<"local_sdpa_finish",
    !con((ins Attn_Local:$partial, Attn_Local:$out, Attn_Local:$lse),
         Attn_LocalAttentionAttributes, Attn_LocalForwardClauses),
    !strconcat(Attn_LocalForwardInputsFormat,
               "`after` `(` $partial `:` type($partial) `)`", Attn_ClausesFormat,
               "`outs` `(` $out `,` $lse `:` type($out) `,` type($lse) `)`")> {
  let summary = "Attention over the last keys of a partial softmax";
  let description = [{
    Like `attn.local_sdpa`, but `out` and `lse` also cover what `partial`, a
    stack of one, has met before.
  }];
  let extraClassDeclaration = Attn_LocalResultsDeclaration;
}

def Attn_MergeOp : Attn_LocalOp<"merge"> {
  let summary = "Joins a stack of partial softmaxes into `out` and `lse`";
  let description = [{
    `scale` turns their references into scores. It is 1 if the ops that made
    them have `bias`, `allow` or a `score` region, and otherwise their softcap
    or else their scale. A clause `scale` makes that last one 1 too.
  }];
  let arguments = (ins
    Attn_Local:$partial, Attn_Local:$out, Attn_Local:$lse, F64Attr:$scale,
    Optional<Attn_Local>:$sinks);
  let assemblyFormat = [{
    `ins` `(` $partial `:` type($partial) `)`
    (`sinks` `(` $sinks^ `:` type($sinks) `)`)?
    `outs` `(` $out `,` $lse `:` type($out) `,` type($lse) `)`
    attr-dict (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() {
      return MutableOperandRange(*this, getOutMutable().getOperandNumber(), 2);
    }
  }];
}

def Attn_LocalStatisticsOp
    : Attn_LocalOp<"local_statistics", [AttrSizedOperandSegments]> {
  let summary = "What all steps of a backward pass need of `out` and `lse`";
  let description = [{
    Gives four numbers of `lse`'s type for each query, which stand for its
    normaliser and for `dout . out - dlse`. Only `attn.local_sdpa_terms` reads
    them, so their form is left to the lowering. The clauses are those of
    `attn.local_row_backward`.

    `sum` becomes zero. It and `tiled` are the `dq` and the `tiled` of that op.
  }];
  let arguments = !con(
    (ins Attn_Local:$out, Attn_Local:$lse, Attn_Local:$dout,
         Attn_Local:$statistics, Optional<Attn_Local>:$sum, UnitAttr:$tiled),
    Attn_ClauseOperands, Attn_ClauseNames);
  let assemblyFormat = !strconcat(Attn_LocalOutputsFormat, Attn_ClausesFormat, [{
    `outs` `(` $statistics `:` type($statistics) `)`
    (`clears` `(` $sum^ `:` type($sum) `)`)?
    attr-dict (`->` type($results)^)?
  }]);
  let extraClassDeclaration = Attn_ClausesDeclaration # [{
    MutableOperandRange getDpsInitsMutable() {
      return MutableOperandRange(*this, getStatisticsMutable().getOperandNumber(),
                                 getSum() ? 2 : 1);
    }
  }];
}

def Attn_LocalSdpaTermsOp : Attn_LocalAttentionOp<"local_sdpa_terms",
    !con((ins Attn_Local:$statistics, Attn_Local:$dout),
         Attn_LocalGradientArguments,
         (ins UnitAttr:$accumulate, UnitAttr:$tiled)),
    !strconcat([{
      `ins` `(` $query `,` $key `,` $value `,` $statistics `,` $dout `:`
                type($query) `,` type($key) `,` type($value) `,`
                type($statistics) `,` type($dout) `)`
    }], Attn_ClausesFormat, Attn_LocalGradientsFormat),
    [AttrSizedOperandSegments], "(`accumulate` $accumulate^)?"> {
  let summary = "One step's terms of the gradients";
  let description = [{
    Like `attn.local_sdpa_backward`, without `dlse`. The destinations have the
    type of `lse` for their elements, and the terms of dQ and dK lack the scale.

    The op always adds to `dq`, whose columns are padded to a multiple of 32.
    With `accumulate`, it also adds to `dk` and `dv`.

    With `tiled`, the rows of `dq` are dense and padded to a multiple of 16, and
    a target may keep the elements of each 16 rows in any order. Q then has
    16-bit elements and no offsets, and no head size is above 256.
  }];
  let extraClassDeclaration = Attn_LocalGradientsDeclaration;
}

def Attn_FinishGradientOp : Attn_LocalOp<"finish_gradient"> {
  let summary = "Scales and rounds a sum of terms of dQ or dK";
  let description = [{
    Multiplies by `scale` and by the element of `factor`, and drops the padding.
    `tiled` is that of the `attn.local_sdpa_terms` that made the sum.
  }];
  let arguments = (ins
    Attn_Local:$sum, Attn_Local:$gradient, F64Attr:$scale, UnitAttr:$tiled,
    Optional<Attn_Local>:$factor);
  let assemblyFormat = [{
    `ins` `(` $sum `:` type($sum) `)`
    (`scale` `(` $factor^ `:` type($factor) `)`)?
    `outs` `(` $gradient `:` type($gradient) `)`
    attr-dict (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getGradientMutable(); }
  }];
}

def Attn_ZerosOp : Attn_LocalOp<"zeros"> {
  let summary = "Clears a gradient or a partial softmax";
  let arguments = (ins Attn_Local:$destination);
  let assemblyFormat = [{
    `outs` `(` $destination `:` type($destination) `)`
    attr-dict (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getDestinationMutable(); }
  }];
}

class Attn_RowsOp<string mnemonic, dag ownArguments, string ownFormat>
    : Attn_LocalOp<mnemonic, [SameVariadicOperandSize]> {
  let arguments = !con(
    (ins Variadic<Attn_Local>:$sources, Variadic<Attn_Local>:$destinations,
         Attn_IndexSetType:$heads, Attn_IndexSetType:$rows,
         Attn_IndexSetType:$all_heads, Attn_IndexSetType:$all_rows),
    ownArguments);
  let assemblyFormat = ownFormat # [{
    ` ` `[` $heads `,` $rows `]` `of` ` ` `[` $all_heads `,` $all_rows `]`
    `ins` `(` $sources `:` type($sources) `)`
    `outs` `(` $destinations `:` type($destinations) `)`
    attr-dict (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getDestinationsMutable(); }
  }];
}

def Attn_TakeOp : Attn_RowsOp<"take", (ins), ""> {
  let summary = "Packs some heads and rows of tensors of attention";
  let description = [{
    Each source holds `all_heads` and `all_rows`, and its destination their
    subsets `heads` and `rows`. Elements are rounded to the destination's type.

    - (R1) Both have the rank of `lse`, of Q or of a partial softmax with a
      stack of one, and elements that Q or K may have.
    - (R2) They agree in all other dimensions, and a fourth or fifth is static.
      Only `attn.zeros` takes a dynamic fourth, for the gradient of a bias.
    - (R4) There is at least one such pair, and all have the same batch entries.
  }];
  let hasFolder = 1;
}

def Attn_PutOp : Attn_RowsOp<"put", (ins UnitAttr:$add), "(`add` $add^)?"> {
  let summary = "Overwrites or adds to some heads and rows";
  let description = [{
    The transpose of `attn.take`: the source holds the subsets. The rest of the
    destination is kept.
  }];
  let hasFolder = 1;
}

#endif // ATTN_DIALECT_ATTN_IR_STEPOPS_TD
