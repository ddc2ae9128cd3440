//===- RuntimeOps.td - Calls of the runtime -------------------------------===//

#ifndef ATTN_DIALECT_RUNTIME_RUNTIMEOPS_TD
#define ATTN_DIALECT_RUNTIME_RUNTIMEOPS_TD

include "attn/Dialect/Attn/IR/AttnAttrs.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir/Interfaces/ViewLikeInterface.td"

def AttnRt_Dialect : Dialect {
  let name = "attn_rt";
  let cppNamespace = "::mlir::attn::rt";
  let summary = "Internal: what a rank's program asks of the runtime";
  let dependentDialects = ["attn::AttnDialect", "gpu::GPUDialect"];
  let description = [{
    These ops exist between `-attn-fuse` and `-attn-lower-host`, and may
    change in any release. `attn/abi.h` gives their meaning.
  }];
}

class AttnRt_Op<string mnemonic, list<Trait> traits = []>
    : Op<AttnRt_Dialect, mnemonic, traits # [AttrSizedOperandSegments]>;

def AttnRt_BindOp : AttnRt_Op<"bind", [MemoryEffects<[MemWrite]>]> {
  let summary = "The caller's buffer for an argument or result";
  let description = [{
    Also tells the runtime the whole extents of the tensor and this rank's part
    of it, which is how a library answers queries.
  }];
  let arguments = (ins
    I64Attr:$tensor,
    Variadic<Index>:$extents,
    Variadic<Attn_IndexSetType>:$part);
  let results = (outs AnyMemRef:$buffer);
  let assemblyFormat = [{
    $tensor `extents` ` ` `[` $extents `]` `part` ` ` `[` $part `]` attr-dict
    `:` type($buffer)
  }];
}

def AttnRt_AlarmOp : Op<AttnRt_Dialect, "alarm", [MemoryEffects<[MemWrite]>]> {
  let summary = "The two words with which a kernel can fail its call";
  let description = [{
    The error gives this op's location, so equal ones must not be merged. See
    `attn_rt_alarm`.
  }];
  let arguments = (ins StrAttr:$message);
  let results = (outs Index:$address, Index:$code);
  let assemblyFormat = "$message attr-dict";
}

def AttnRt_ConcurrencyOp : Op<AttnRt_Dialect, "concurrency", [Pure]> {
  let summary = "The device's threads or multiprocessors";
  let results = (outs Index:$count);
  let assemblyFormat = "attr-dict";
}

def AttnRt_ConstantOp : Op<AttnRt_Dialect, "constant", [Pure]> {
  let summary = "A constant in device memory, which must not be written";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs AnyStaticShapeMemRef:$buffer);
  let assemblyFormat = "attr-dict $value `as` type($buffer)";
}

def AttnRt_PermuteOp : Op<AttnRt_Dialect, "permute", [Pure, ViewLikeOpInterface]> {
  let summary = "A transpose that only changes the strides";
  let description = [{
    Dimension `i` of the result is dimension `order[i]` of the source. Upstream's
    `memref.transpose` is no `ViewLikeOpInterface`, so its source would be freed
    while it is in use.
  }];
  let arguments = (ins AnyShaped:$source, DenseI64ArrayAttr:$order);
  let results = (outs AnyShaped:$result);
  let assemblyFormat = [{
    $source $order attr-dict `:` type($source) `to` type($result)
  }];
  let builders = [OpBuilder<(ins "Value":$source, "ArrayRef<int64_t>":$order)>];
  let extraClassDeclaration = [{
    Value getViewSource() { return getSource(); }
  }];
  let hasFolder = 1;
}

def AttnRt_MatmulOp : Op<AttnRt_Dialect, "matmul", [
    DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A contraction for BLAS; see attn_rt_matmul";
  let arguments = (ins
    AnyShaped:$left, AnyShaped:$right, AnyShaped:$destination,
    I64Attr:$batch_dims, I64Attr:$row_dims, UnitAttr:$accumulate);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    `ins` `(` $left `,` $right `:` type($left) `,` type($right) `)`
    `outs` `(` $destination `:` type($destination) `)` attr-dict
    (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getDestinationMutable(); }
  }];
}

def AttnRt_StartExchangeOp : Op<AttnRt_Dialect, "start_exchange", [
    SingleBlock, MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Begins an `attn.exchange`";
  let description = [{
    Until the `attn_rt.await`, nothing else may write the source or touch the
    destination. `flags` are `attn_rt_exchange_flag`s.
  }];
  let arguments = (ins
    AnyMemRef:$source, AnyMemRef:$destination, Optional<Index>:$flags,
    StrArrayAttr:$axes, Attn_ExchangeKind:$kind, UnitAttr:$sum);
  let results = (outs Attn_TransferType:$transfer);
  let regions = (region SizedRegion<1>:$boxes);
  let assemblyFormat = [{
    $kind (`sum` $sum^)? `over` $axes (`flags` $flags^)?
    `ins` `(` $source `:` type($source) `)`
    `outs` `(` $destination `:` type($destination) `)` attr-dict `boxes` $boxes
  }];
}

def AttnRt_BoxesOp : Op<AttnRt_Dialect, "boxes", [
    Pure, Terminator, HasParent<"StartExchangeOp">]> {
  let summary = "Gives what a member holds, and then what it wants";
  let arguments = (ins Variadic<Attn_IndexSetType>:$sets);
  let assemblyFormat = "attr-dict $sets";
}

def AttnRt_NoExchangeOp : Op<AttnRt_Dialect, "no_exchange", [Pure]> {
  let summary = "Stands for an exchange that a step of a pipeline lacks";
  let results = (outs Attn_TransferType:$transfer);
  let assemblyFormat = "attr-dict";
}

def AttnRt_AdvanceOp : Op<AttnRt_Dialect, "advance", [
    MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Ends the first half of an all-reduce, and begins the second";
  let arguments = (ins Attn_TransferType:$transfer);
  let assemblyFormat = "$transfer attr-dict";
}

def AttnRt_AwaitOp : Op<AttnRt_Dialect, "await", [
    MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Ends exchanges, and completes their destinations";
  let arguments = (ins Variadic<Attn_TransferType>:$transfers);
  let assemblyFormat = "$transfers attr-dict";
}

def AttnRt_LaunchOp
    : AttnRt_Op<"launch", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Runs a kernel once for each block";
  let description = [{
    `kernel` is an `llvm.func`: in a `gpu.module`, or beside the host code for
    the CPU. `access` and `row_alignment` have one entry for each buffer. With
    `tensor_maps`, which has three numbers for each, the kernel is persistent.
  }];
  let arguments = (ins
    SymbolRefAttr:$kernel,
    Index:$blocks,
    Variadic<AnyMemRef>:$buffers,
    Variadic<Index>:$scalars,
    DenseI64ArrayAttr:$access,
    DenseI64ArrayAttr:$row_alignment,
    I64Attr:$threads,
    I64Attr:$scratch_bytes,
    OptionalAttr<DenseI64ArrayAttr>:$tensor_maps);
  let assemblyFormat = [{
    $kernel `blocks` $blocks `(` $buffers `:` type($buffers) `)`
    `[` $scalars `]` attr-dict
  }];
  let hasVerifier = 1;
}

#endif // ATTN_DIALECT_RUNTIME_RUNTIMEOPS_TD
