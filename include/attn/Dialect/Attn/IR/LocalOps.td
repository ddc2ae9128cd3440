//===- LocalOps.td - Ops on one rank's tensors ----------------------------===//
//
// `-attn-partition` creates these ops on tensors. They are destination-passing,
// so bufferization only swaps their operands for memrefs.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_LOCALOPS_TD
#define ATTN_DIALECT_ATTN_IR_LOCALOPS_TD

include "attn/Dialect/Attn/IR/ClauseBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Attn_Local : AnyTypeOf<[AnyRankedTensor, AnyMemRef]>;
def Attn_DimAttr : ConfinedAttr<I64Attr, [IntNonNegative]>;

class Attn_LocalOp<string mnemonic, list<Trait> traits = []>
    : Attn_Op<mnemonic, traits # [
        DestinationStyleOpInterface,
        DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let hasVerifier = 1;
  let extraClassDefinition = [{
    void $cppClass::getEffects(
        SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
      getDestinationStyleEffects(*this, effects);
    }
  }];
}

// Moves elements from `source` to `destination`, which they fill.
class Attn_MoveOp<string mnemonic, dag ownArguments, string ownFormat,
                  list<Trait> traits = [], string regionFormat = "">
    : Attn_LocalOp<mnemonic, traits> {
  let arguments = !con(
    (ins Attn_Local:$source, Attn_Local:$destination), ownArguments);
  let assemblyFormat = ownFormat # [{
    `ins` `(` $source `:` type($source) `)`
    `outs` `(` $destination `:` type($destination) `)`
    attr-dict (`->` type($results)^)?
  }] # regionFormat;
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getDestinationMutable(); }
  }];
}

defvar Attn_UsesMesh = [DeclareOpInterfaceMethods<SymbolUserOpInterface>];

def Attn_LocalSliceOp : Attn_MoveOp<"local_slice",
    (ins Attn_DimAttr:$dim, Attn_IndexSetType:$positions),
    "`dim` $dim `at` $positions"> {
  let summary = "Keeps some positions of a dimension that is held whole";
  let description = [{
    Needs no communication. These rules hold for the collectives too:

    - (C1) Source and destination have the same element type and rank.
    - (C2) The dimensions that the op names exist, and differ.
    - (C3) The other dimensions keep their extents.
    - (C4) A split is not `?`.
  }];
}

def Attn_AllGatherOp : Attn_MoveOp<"all_gather",
    (ins FlatSymbolRefAttr:$mesh, Attn_DimAttr:$dim, Attn_SplitAttr:$split),
    "$mesh `dim` $dim custom<Split>($split)", Attn_UsesMesh> {
  let summary = "Makes a split dimension whole";
  let description = [{
    ```mlir
    %whole = attn.all_gather @mesh dim 2 {cp} zigzag
        ins(%k : tensor<1x4x64x128xbf16>) outs(%empty : tensor<1x4x256x128xbf16>)
        -> tensor<1x4x256x128xbf16>
    ```

    The ranks that differ only along the split's axes take part. The result is
    in global order, whatever the layout, and the parts may be uneven.
  }];
}

def Attn_AllToAllOp : Attn_MoveOp<"all_to_all",
    (ins FlatSymbolRefAttr:$mesh,
         Attn_DimAttr:$gather_dim, Attn_SplitAttr:$gather_split,
         Attn_DimAttr:$scatter_dim, Attn_SplitAttr:$scatter_split),
    [{$mesh `gather` $gather_dim custom<Split>($gather_split)
      `scatter` $scatter_dim custom<Split>($scatter_split)}], Attn_UsesMesh> {
  let summary = "Makes one dimension whole and splits another";
  let description = [{
    - (C5) Both splits are over the same axes, in any order.
  }];
}

def Attn_ReduceScatterOp : Attn_MoveOp<"reduce_scatter",
    (ins FlatSymbolRefAttr:$mesh, Attn_DimAttr:$dim, Attn_SplitAttr:$split),
    "$mesh `dim` $dim custom<Split>($split)", Attn_UsesMesh> {
  let summary = "Sums over the axes of a split, and keeps this rank's part";
  let description = [{
    The transpose of `attn.all_gather`. This rule replaces C1's element types in
    every op that sums:

    - (C7) The source is bf16, f32 or f64. The ranks' terms are added in
      ascending order, in f32 at least. The destination has the source's type,
      or f32 for bf16, or f16 or bf16 for f32.
  }];
}

def Attn_AllReduceOp : Attn_MoveOp<"all_reduce",
    (ins FlatSymbolRefAttr:$mesh, StrArrayAttr:$axes),
    "$mesh `over` $axes", Attn_UsesMesh> {
  let summary = "Sums over the ranks that differ only along some axes";
}

def Attn_ExchangeOp : Attn_MoveOp<"exchange",
    (ins OptionalAttr<FlatSymbolRefAttr>:$mesh, StrArrayAttr:$axes,
         Attn_ExchangeKind:$kind, UnitAttr:$sum),
    "$kind (`sum` $sum^)? ($mesh^)? `over` $axes",
    Attn_UsesMesh # [SingleBlock], "`boxes` $boxes"> {
  let summary = "Fetches any positions from the ranks that hold them";
  let description = [{
    The general collective, among the ranks that differ only along `axes`. The
    region maps a rank to the box that its source holds and the box that its
    destination wants, each one index set per dimension. The held boxes are
    disjoint and cover the wanted ones. Only wanted elements travel.

    With `sum`, the held boxes may overlap and leave gaps, and each wanted
    element is the sum of all that are held for it.

    `kind` names the pattern for back ends and statistics. `reduce_scatter` and
    `all_reduce` promise the boxes of the op of that name.

    - (C6) The region takes one `index` and yields two sets for each dimension.
    - (C8) `reduce_scatter` and `all_reduce` have `sum`; `all_gather` and
      `all_to_all` do not.
  }];
  let regions = (region SizedRegion<1>:$boxes);
  let hasRegionVerifier = 1;
}

def Attn_YieldOp : Attn_Op<"yield", [
    Pure, ReturnLike, Terminator,
    ParentOneOf<["ExchangeOp", "SdpaOp", "SdpaBackwardOp", "VariantOp"]>]> {
  let summary = "Ends a region and gives its values";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

defvar Attn_LocalAttentionInputs = (ins
    Attn_IndexSetType:$batches,
    Attn_IndexSetType:$query_heads, Attn_IndexSetType:$query_rows,
    Attn_IndexSetType:$key_heads, Attn_IndexSetType:$key_rows,
    Index:$query_length, Index:$key_length,
    Attn_Local:$query, Attn_Local:$key, Attn_Local:$value);
defvar Attn_LocalAttentionAttributes = (ins
    ConfinedAttr<I64Attr, [IntPositive]>:$group_size, F64Attr:$scale,
    OptionalAttr<Attn_MaskAttr>:$mask);
defvar Attn_LocalForwardClauses = !con(Attn_ClauseOperands, Attn_ClauseNames,
                                       (ins UnitAttr:$deterministic));
defvar Attn_LocalSetsFormat = [{
  `queries` ` ` `[` $batches `,` $query_heads `,` $query_rows `]`
  `keys` ` ` `[` $key_heads `,` $key_rows `]`
  `lengths` ` ` `[` $query_length `,` $key_length `]`
}];

defvar Attn_LocalForwardInputsFormat = [{
  `ins` `(` $query `,` $key `,` $value `:`
            type($query) `,` type($key) `,` type($value) `)`
}];
defvar Attn_LocalOutputsFormat = [{
  `ins` `(` $out `,` $lse `,` $dout `:`
            type($out) `,` type($lse) `,` type($dout) `)`
}];
defvar Attn_LocalBackwardInputsFormat = [{
  `ins` `(` $query `,` $key `,` $value `,` $out `,` $lse `,` $dout `:`
            type($query) `,` type($key) `,` type($value) `,`
            type($out) `,` type($lse) `,` type($dout) `)`
}];

class Attn_LocalAttentionOp<string mnemonic, dag ownArguments, string ownFormat,
                            list<Trait> traits = [], string prefix = "">
    : Attn_LocalOp<mnemonic, traits # [Attn_LocalAttentionOpInterface]> {
  let arguments = !con(Attn_LocalAttentionInputs, ownArguments);
  let assemblyFormat = !strconcat(
    prefix, Attn_LocalSetsFormat, ownFormat, "attr-dict (`->` type($results)^)?");
  let useCustomPropertiesEncoding = 1;
}

defvar Attn_LocalResultsDeclaration = Attn_ClausesDeclaration # [{
  MutableOperandRange getDpsInitsMutable() {
    return MutableOperandRange(*this, getOutMutable().getOperandNumber(), 2);
  }
}];

def Attn_LocalSdpaOp : Attn_LocalAttentionOp<"local_sdpa",
    !con((ins Attn_Local:$out, Attn_Local:$lse), Attn_LocalAttentionAttributes,
         Attn_LocalForwardClauses),
    !strconcat(Attn_LocalForwardInputsFormat, Attn_ClausesFormat,
               "`outs` `(` $out `,` $lse `:` type($out) `,` type($lse) `)`")> {
  let summary = "Attention of some queries over some keys";
  let description = [{
    ```mlir
    %out, %lse = attn.local_sdpa queries [%batches, %heads, %rows]
        keys [%kv_heads, %columns] lengths [%sq, %sk]
        ins(%q, %k, %v : ...) outs(%out0, %lse0 : ...)
        {group_size = 4, mask = #attn.mask<causal>, scale = 0.125} -> ...
    ```

    Like `attn.sdpa`, but the index sets give the global position of each local
    batch entry, head and row, and `lengths` the global Sq and Sk, so the mask
    means the same under any sharding. K and V hold the same batch entries as Q,
    and at least the heads `h / group_size` for Q's heads `h`.

    A clause's tensor holds the same positions as Q and K, and a capture is
    whole. The clause `variant(%v)` brings the regions, softcap and dropout.
    With `pages`, the set of K's rows and the second length are those of one
    page, and `bias` and `allow` have all keys.

    Rules A1 to A3, A6, A7 and A11 to A16 of `attn.sdpa` hold, and D and Dv are
    static.
    The mask may only be dilated as `[[w, 1]]`; other branches become that on
    their own rows.
  }];
  let extraClassDeclaration = Attn_LocalResultsDeclaration;
}

defvar Attn_LocalGradientArguments = !con(Attn_ClauseOperands,
    (ins Optional<Attn_Local>:$dquery, Optional<Attn_Local>:$dkey,
         Optional<Attn_Local>:$dvalue),
    Attn_LocalAttentionAttributes, (ins UnitAttr:$deterministic),
    Attn_ClauseNames);
defvar Attn_LocalGradientsFormat = [{
  (`dq` `(` $dquery^ `:` type($dquery) `)`)?
  (`dk` `(` $dkey^ `:` type($dkey) `)`)?
  (`dv` `(` $dvalue^ `:` type($dvalue) `)`)?
}];
defvar Attn_LocalGradientsDeclaration = Attn_ClausesDeclaration # [{
  MutableOperandRange getDpsInitsMutable() {
    unsigned first =
        getDoutMutable().getOperandNumber() + 1 + getClauseOperands().size();
    return MutableOperandRange(*this, first, getNumOperands() - first);
  }
}];

def Attn_LocalSdpaBackwardOp : Attn_LocalAttentionOp<"local_sdpa_backward",
    !con((ins Attn_Local:$out, Attn_Local:$lse, Attn_Local:$dout),
         Attn_LocalGradientArguments),
    !strconcat(Attn_LocalBackwardInputsFormat, Attn_ClausesFormat,
               Attn_LocalGradientsFormat),
    [AttrSizedOperandSegments]> {
  let summary = "What some queries and keys add to the gradients";
  let description = [{
    Takes the index sets of `attn.local_sdpa`; `out` and `lse` are those over
    all keys. Each of `dq`, `dk` and `dv` that is present is a destination, and
    gives a result in that order. It may have the type of `lse` for its
    elements, so that ranks can add their terms before any rounding. K/V heads
    that none of Q's heads reads get zeros.
  }];
  let extraClassDeclaration = Attn_LocalGradientsDeclaration;
}

#endif // ATTN_DIALECT_ATTN_IR_LOCALOPS_TD
