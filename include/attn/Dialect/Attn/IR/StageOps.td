//===- StageOps.td - Pipeline stages and micro-batches --------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_STAGEOPS_TD
#define ATTN_DIALECT_ATTN_IR_STAGEOPS_TD

include "attn/Dialect/Attn/IR/IndexSetOps.td"

def Attn_HandOverOp : Attn_Op<"hand_over", [
    Pure, AllTypesMatch<["source", "result"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Passes a tensor from one pipeline stage to another";
  let description = [{
    ```mlir
    %y = attn.hand_over %x(%rows) from {pp = 0} to {pp = 1} : tensor<?x768xf32>
    ```

    `-attn-partition` creates it, and `-attn-separate-stages` replaces it. In
    between, a tensor exists only on its stage, and an op runs where all its
    operands exist. Without `from` or `to`, that side is every stage. Each rank
    gets the part of the rank that differs from it only in the stage. `sizes` are
    the dynamic extents of that part.

    - (H1) It names a stage, and two stages differ only in their index.
    - (H2) There is one size for each dynamic dimension.
  }];
  let arguments = (ins
    AnyRankedTensor:$source, Variadic<Index>:$sizes,
    OptionalAttr<Attn_StageAttr>:$from, OptionalAttr<Attn_StageAttr>:$to);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $source (`(` $sizes^ `)`)? (`from` custom<Stage>($from)^)?
    (`to` custom<Stage>($to)^)? attr-dict `:` type($source)
  }];
  let hasVerifier = 1;
}

def Attn_MicroBatchOp : Attn_NamedResultOp<"micro_batch", Index> {
  let summary = "The number of the micro-batch that is being computed";
  let description = [{
    A partitioned function with an argument or a result that is split along
    `micro` runs once for each micro-batch, in ascending order, on that one's
    parts. For `attn.part`, that axis is the most major one: a rank's number
    there is its own plus this number times the count of ranks.
  }];
  let assemblyFormat = "attr-dict";
}

#endif // ATTN_DIALECT_ATTN_IR_STAGEOPS_TD
