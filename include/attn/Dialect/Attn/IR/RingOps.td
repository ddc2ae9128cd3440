//===- RingOps.td - Transfers between two ranks ---------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_RINGOPS_TD
#define ATTN_DIALECT_ATTN_IR_RINGOPS_TD

include "attn/Dialect/Attn/IR/LocalOps.td"

// Its effects keep transfers in order.
def Attn_StartOp : Attn_Op<"start", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Starts to send tensors to one rank and receive from another";
  let description = [{
    ```mlir
    %transfer = attn.start %k, %v to %next, %count along 2 from %previous
        : tensor<1x4x?x128xbf16>, tensor<1x4x?x128xbf16>
    ```

    What arrives has the shapes of what is sent, but `count` entries along
    `dim`. Transfers between two ranks match in the order of their starts, and
    an empty tensor needs no match. Each transfer is waited for exactly once. A
    memref may be deallocated before that, but not written.

    - (R3) There is at least one tensor, and each has the dimension.
  }];
  let arguments = (ins
    Variadic<Attn_Local>:$sources, Index:$to, Index:$count, Attn_DimAttr:$dim,
    Index:$from);
  let results = (outs Attn_TransferType:$transfer);
  let assemblyFormat = [{
    $sources `to` $to `,` $count `along` $dim `from` $from attr-dict
    `:` type($sources)
  }];
  let hasVerifier = 1;
}

def Attn_WaitOp : Attn_Op<"wait", [
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Ends a transfer and gives what arrived";
  let description = [{
    On memrefs, the results are new dense allocations.
  }];
  let arguments = (ins Attn_TransferType:$transfer);
  let results = (outs Variadic<Attn_Local>:$received);
  let assemblyFormat = "$transfer attr-dict `:` type($received)";
  let hasCanonicalizeMethod = 1;
}

#endif // ATTN_DIALECT_ATTN_IR_RINGOPS_TD
