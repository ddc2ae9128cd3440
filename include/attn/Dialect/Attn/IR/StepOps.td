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
         (ins UnitAttr:$accumulate), Attn_ClauseOperands, Attn_ClauseNames),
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
    : Attn_MoveOp<mnemonic,
        !con((ins Attn_IndexSetType:$heads, Attn_IndexSetType:$rows,
                  Attn_IndexSetType:$all_heads, Attn_IndexSetType:$all_rows),
             ownArguments),
        ownFormat # [{
          ` ` `[` $heads `,` $rows `]` `of` ` ` `[` $all_heads `,` $all_rows `]`
        }]>;

def Attn_TakeOp : Attn_RowsOp<"take", (ins), ""> {
  let summary = "Packs some heads and rows of a tensor of attention";
  let description = [{
    The source holds `all_heads` and `all_rows`, and the destination their
    subsets `heads` and `rows`. Elements are rounded to the destination's type.

    - (R1) Both have the rank of `lse`, of Q or of a partial softmax with a
      stack of one, and floating-point elements.
    - (R2) They agree in all other dimensions, and a fourth or fifth is static.
      Only `attn.zeros` takes a dynamic fourth, for the gradient of a bias.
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
