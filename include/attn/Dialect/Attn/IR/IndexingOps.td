//===- IndexingOps.td - What a training step needs beyond linalg ----------===//

#ifndef ATTN_DIALECT_ATTN_IR_INDEXINGOPS_TD
#define ATTN_DIALECT_ATTN_IR_INDEXINGOPS_TD

include "attn/Dialect/Attn/IR/AttnInterfaces.td"
include "attn/Dialect/Attn/IR/LocalOps.td"
include "mlir/Dialect/Arith/IR/ArithBase.td"

def Attn_ScanOp : Attn_Op<"scan", [
    Pure, AllTypesMatch<["input", "result"]>,
    DeclareOpInterfaceMethods<Attn_ShardableOpInterface>]> {
  let summary = "Cumulative sums, products, maxima or minima";
  let description = [{
    ```mlir
    %positions = attn.scan addi %is_token along 1 : tensor<2x?xi64>
    ```

    Element `i` along `dim` is the fold of the elements up to `i`, or with
    `reverse` of those from `i` on. Floats are folded in f64. A split of `dim`
    is gathered, and any other stays.

    - (N1) `dim` is a dimension of the input.
    - (N2) `kind` is one for its elements, and not `assign`.
  }];
  let arguments = (ins
    AtomicRMWKindAttr:$kind, AnyRankedTensor:$input, Attn_DimAttr:$dim,
    UnitAttr:$reverse);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $kind $input `along` $dim (`reverse` $reverse^)? attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Attn_LocalScanOp : Attn_MoveOp<"local_scan",
    (ins AtomicRMWKindAttr:$kind, Attn_DimAttr:$dim, UnitAttr:$reverse),
    "$kind `along` $dim (`reverse` $reverse^)?"> {
  let summary = "`attn.scan`, on a part that holds all of `dim`";
}

def Attn_ScatterOp : Attn_Op<"scatter", [
    Pure, AllTypesMatch<["destination", "result"]>,
    DeclareOpInterfaceMethods<Attn_ShardableOpInterface>]> {
  let summary = "Adds or writes elements at indices that tensors hold";
  let description = [{
    ```mlir
    %dtable = attn.scatter addf %dx into %zeros[%ids, dim 2]
        : tensor<2x8x64xf32>, tensor<96x64xf32>, tensor<2x8x1xi64>
    ```

    The result is `destination`, with each element of `updates` folded into one
    of its own. The brackets give that one's index along each dimension: either
    what a tensor holds for the update, or the update's own index along a `dim`.
    So the example is `dtable[ids[b, s, 0], e] += dx[b, s, e]`.

    Updates of one element are folded in row-major order, so with `assign` the
    last one stays. Sums of 16-bit floats are kept in f32. An index outside the
    destination fails the call, or with `drops_outside` its update is ignored.

    A sum of floats into a constant 0 keeps any split of the updates, and its
    terms are added across ranks. Otherwise the destination keeps its sharding,
    and each rank gets the updates that may be its own.

    - (T1) The brackets have an entry for each dimension of `destination`.
    - (T2) A `dim` is one of `updates`, is named once, and has the extent of the
      dimension that it stands for.
    - (T3) A tensor of indices has i32 or i64, and the shape of `updates`, of
      which any extent may be a static 1.
    - (T4) `updates` and `destination` have one element type, and `kind` is one
      for it.
  }];
  let arguments = (ins
    AtomicRMWKindAttr:$kind, AnyRankedTensor:$destination,
    AnyRankedTensor:$updates, Variadic<AnyRankedTensor>:$indices,
    DenseI64ArrayAttr:$dims, UnitAttr:$drops_outside);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $kind $updates `into` $destination `` custom<Subscripts>($indices, $dims)
    (`drops_outside` $drops_outside^)? attr-dict
    `:` type($updates) `,` type($result) (`,` type($indices)^)?
  }];
  let extraClassDeclaration = [{
    /// In `dims`: the next of `indices` gives the index.
    static constexpr int64_t kIndexed = -1;
  }];
  let hasVerifier = 1;
}

def Attn_LocalScatterOp : Attn_LocalOp<"local_scatter",
    [AttrSizedOperandSegments]> {
  let summary = "Folds in the updates that belong to a part of a tensor";
  let description = [{
    Like `attn.scatter`. Along the dimension of each of `indices`, `destination`
    holds only `positions`. `extents` are those of the whole tensor. Without
    them, any other index is taken for another rank's. With `clears`, the
    destination counts as 0, and may have f32 for narrower updates.
  }];
  let arguments = (ins
    AtomicRMWKindAttr:$kind, Attn_Local:$updates, Variadic<Attn_Local>:$indices,
    Attn_Local:$destination, Variadic<Attn_IndexSetType>:$positions,
    Variadic<Index>:$extents, DenseI64ArrayAttr:$dims, UnitAttr:$clears);
  let assemblyFormat = [{
    $kind $updates `into` $destination `` custom<Subscripts>($indices, $dims)
    `at` ` ` `[` $positions `]` (`of` ` ` `[` $extents^ `]`)? (`clears` $clears^)?
    attr-dict `:` type($updates) `,` type($destination) (`,` type($indices)^)?
    (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getDestinationMutable(); }
  }];
}

#endif // ATTN_DIALECT_ATTN_IR_INDEXINGOPS_TD
