//===- CacheOps.td - Writing into a K/V cache -----------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_CACHEOPS_TD
#define ATTN_DIALECT_ATTN_IR_CACHEOPS_TD

include "attn/Dialect/Attn/IR/AttnInterfaces.td"
include "attn/Dialect/Attn/IR/LocalOps.td"

def Attn_UpdateCacheOp : Attn_Op<"update_cache", [
    Pure, AllTypesMatch<["cache", "result"]>,
    DeclareOpInterfaceMethods<Attn_ShardableOpInterface>]> {
  let summary = "Writes new rows into a K/V cache";
  let description = [{
    ```mlir
    %new = attn.update_cache %cache, %rows at %starts
        : tensor<2x8x4096x128xbf16>, tensor<2x8x1x128xbf16>, tensor<2xi32>
    ```

    The result is `cache`, but with row `s` of batch entry `b` of `rows` at the
    position `starts[b] + s`. A row at a negative position is padding, and is
    not written. One at `C` or beyond fails the call, and no row of its batch
    entry is written. The cache keeps its sharding, and no row of it travels.

    - (U1) `cache` is `[B, G, C, D]`, `rows` `[B, G, S, D]` and `starts` `[B]`.
    - (U2) `cache` and `rows` have one element type, and `starts` has i32 or i64.
  }];
  let arguments = (ins
    AnyRankedTensor:$cache, AnyRankedTensor:$rows, AnyRankedTensor:$starts);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $cache `,` $rows `at` $starts attr-dict
    `:` type($cache) `,` type($rows) `,` type($starts)
  }];
  let hasVerifier = 1;
}

def Attn_LocalUpdateCacheOp : Attn_LocalOp<"local_update_cache"> {
  let summary = "Writes the new rows that belong to a part of a cache";
  let description = [{
    Like `attn.update_cache`, for a `cache` that holds only the rows at
    `positions`. `capacity` is that of the whole cache. Without it, any row that
    is not at one of `positions` is taken for another rank's.
  }];
  let arguments = (ins
    Attn_IndexSetType:$positions, Attn_Local:$rows, Attn_Local:$starts,
    Attn_Local:$cache, Optional<Index>:$capacity);
  let assemblyFormat = [{
    `at` $positions (`of` $capacity^)?
    `ins` `(` $rows `,` $starts `:` type($rows) `,` type($starts) `)`
    `outs` `(` $cache `:` type($cache) `)` attr-dict (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getCacheMutable(); }
  }];
}

#endif // ATTN_DIALECT_ATTN_IR_CACHEOPS_TD
