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

defvar Attn_PageUpdateArguments = (ins
    Optional<Attn_Local>:$offsets, Optional<Attn_Local>:$head_scales,
    Optional<Attn_Local>:$token_scales);
defvar Attn_PageUpdateFormat = [{
  $pool `,` $rows `at` $starts `through` $table
  oilist(`offsets` `(` $offsets `:` type($offsets) `)`
       | `head_scales` `(` $head_scales `:` type($head_scales) `)`
       | `token_scales` `(` $token_scales `:` type($token_scales) `)`)
  attr-dict `:` type($pool) `,` type($rows) `,` type($starts) `,` type($table)
}];

def Attn_UpdatePagesOp : Attn_Op<"update_pages", [
    Pure, AttrSizedOperandSegments, AllTypesMatch<["pool", "result"]>,
    DeclareOpInterfaceMethods<Attn_ShardableOpInterface>]> {
  let summary = "Writes new rows into a paged cache";
  let description = [{
    ```mlir
    %new = attn.update_pages %pool, %rows at %starts through %table
        offsets(%offsets : tensor<?xi32>)
        : tensor<?x8x16x128xbf16>, tensor<1x8x?x128xbf16>, tensor<?xi32>,
          tensor<?x?xi32>
    ```

    Like `attn.update_cache`, for the `pool` and the `table` of the clause
    `pages` of `attn.sdpa`. `offsets` divide the rows among the sequences, as
    `query_offsets` do. A page number outside the pool fails the call, and the
    rows for that page are not written.

    A pool of f8E4M3FN or i8 also takes wider rows. Each element is divided by
    its scale, limited to 448 or 127 in magnitude, and rounded to nearest even.
    `head_scales` give the scales. With `token_scales`, a row's scale is its
    largest magnitude over that limit, and at least 1e-6. It is written into
    them, and they are the second result.

    - (U3) `pool` is `[P, G, C, D]`, `rows` `[S, G, R, D]`, `starts` `[S]` and
      `table` `[S, N]`. With `offsets`, which are `[S + 1]`, `rows` is
      `[1, G, R, D]`. All indices are i32.
    - (U4) `rows` has the elements of `pool`, or for a pool of eight bits f16,
      bf16 or f32. Only then may there be scales, of one kind. They have the
      types of those of `attn.sdpa`.
    - (U5) The pool is not split along P or D.
  }];
  let arguments = !con(
    (ins AnyRankedTensor:$pool, AnyRankedTensor:$rows, AnyRankedTensor:$starts,
         AnyRankedTensor:$table), Attn_PageUpdateArguments);
  let results = (outs
    AnyRankedTensor:$result, Optional<AnyRankedTensor>:$new_scales);
  let assemblyFormat = Attn_PageUpdateFormat # [{ (`->` type($new_scales)^)? }];
  let hasVerifier = 1;
}

def Attn_LocalUpdatePagesOp
    : Attn_LocalOp<"local_update_pages", [AttrSizedOperandSegments]> {
  let summary = "Writes the new rows that belong to a part of each page";
  let description = [{
    Like `attn.update_pages`, for a `pool` that holds only the rows at
    `positions` of pages of `page_size` rows.
  }];
  let arguments = !con(
    (ins Attn_IndexSetType:$positions, Index:$page_size, Attn_Local:$rows,
         Attn_Local:$starts, Attn_Local:$table),
    Attn_PageUpdateArguments, (ins Attn_Local:$pool));
  let assemblyFormat = !strconcat("`rows` $positions `of` $page_size `in`",
    Attn_PageUpdateFormat, "(`->` type($results)^)?");
  let extraClassDeclaration = [{
    /// The token scales, if there are any, and the pool.
    MutableOperandRange getDpsInitsMutable() {
      unsigned count = getTokenScales() ? 2 : 1;
      return MutableOperandRange(*this, getNumOperands() - count, count);
    }
  }];
}

#endif // ATTN_DIALECT_ATTN_IR_CACHEOPS_TD
