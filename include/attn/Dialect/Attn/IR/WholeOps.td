//===- WholeOps.td - Ops on whole tensors ---------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_WHOLEOPS_TD
#define ATTN_DIALECT_ATTN_IR_WHOLEOPS_TD

include "attn/Dialect/Attn/IR/AttnAttrs.td"
include "attn/Dialect/Attn/IR/AttnInterfaces.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Attn_MeshOp : Attn_Op<"mesh", [Symbol, HasParent<"ModuleOp">]> {
  let summary = "Arranges the ranks along named axes";
  let description = [{
    ```mlir
    attn.mesh @mesh <dp = 2, cp = 4, tp = 2>
    ```

    Ranks are numbered row-major over the axes. A module without a mesh has one
    rank.

    - (M1) A module has at most one mesh.
    - (M2) Each axis has one size and a name of its own.
    - (M3) Sizes are positive.
    - (M4) There are at most 65,536 ranks.

    The attributes `attn.links`, `attn.flops` and `attn.memory_limit` describe
    the machine to the cost model.
  }];
  let arguments = (ins
    SymbolNameAttr:$sym_name,
    StrArrayAttr:$axis_names,
    DenseI64ArrayAttr:$axis_sizes);
  let assemblyFormat = [{
    $sym_name custom<MeshAxes>($axis_names, $axis_sizes) attr-dict
  }];
  let hasVerifier = 1;
}

def Attn_ShardOp : Attn_Op<"shard", [
    Pure, AllTypesMatch<["input", "result"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>,
    DeclareOpInterfaceMethods<Attn_ShardableOpInterface>]> {
  let summary = "Pins the sharding of a value";
  let description = [{
    ```mlir
    %y = attn.shard %x <@mesh, [{dp}, ?]> : tensor<8x128xf32>
    ```

    The result equals the input. `-attn-partition` replaces the op with whatever
    communication the change of sharding needs.

    These rules hold for every sharding, on arguments and results too:

    - (S1) It names the module's mesh, and only axes of that mesh.
    - (S2) It names no axis twice.
    - (S3) It has one entry for each dimension of a ranked tensor.
    - (S4) A layout follows at least one axis.
    - (S5) A stripe has from 1 to 2^31 - 1 positions.
    - (S6) There is one weight for each part. None is negative, and their sum is
      from 1 to 2^31 - 1.
  }];
  let arguments = (ins AnyRankedTensor:$input, Attn_ShardingAttr:$sharding);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$input $sharding attr-dict `:` type($result)";
}

def Attn_RealAttr : Attr<CPred<"::llvm::isa<::mlir::FloatAttr>($_self)">,
                         "a number with a decimal point, such as 1.0"> {
  let storageType = "::mlir::FloatAttr";
  let returnType = "::mlir::FloatAttr";
  let convertFromStorage = "$_self";
}

class Attn_AttentionOp<string mnemonic, dag ownArguments>
    : Attn_Op<mnemonic, [
        Pure,
        DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>,
        DeclareOpInterfaceMethods<SymbolUserOpInterface>,
        DeclareOpInterfaceMethods<Attn_ShardableOpInterface>]> {
  let arguments = !con(
    (ins AnyRankedTensor:$query, AnyRankedTensor:$key, AnyRankedTensor:$value),
    ownArguments,
    (ins OptionalAttr<Attn_RealAttr>:$scale,
         OptionalAttr<Attn_MaskAttr>:$mask,
         OptionalAttr<Attn_StrategyAttr>:$strategy));
  let hasVerifier = 1;
}

def Attn_SdpaOp : Attn_AttentionOp<"sdpa", (ins)> {
  let summary = "Scaled dot-product attention";
  let description = [{
    ```mlir
    %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<causal>}
        : (tensor<2x8x?x64xf16>, tensor<2x2x?x64xf16>, tensor<2x2x?x64xf16>)
        -> (tensor<2x8x?x64xf16>, tensor<2x8x?xf32>)
    ```

    Q is `[B, H, Sq, D]`, K `[B, G, Sk, D]`, V `[B, G, Sk, Dv]`, `out`
    `[B, H, Sq, Dv]` and `lse` `[B, H, Sq]`. Query head `h` reads K/V head
    `h / (H / G)`. `out` is `softmax(scale Q K^T) V` over the pairs that `mask`
    allows, and `lse` the natural logarithm of the softmax denominator. A query
    with no key gives zeros and `-inf`. `scale` defaults to `1 / sqrt(D)`.

    `-attn-partition` replaces the op with `attn.local_sdpa`, or with
    `attn.local_sdpa_partial` and `attn.merge`.

    - (A1) The tensors have the ranks above.
    - (A2) Q, K, V and `out` share one of f16, bf16, f32 and f64. `lse` is f32,
      or f64 for f64.
    - (A3) Extents of the same name agree. Dynamic ones are compared at run time.
    - (A4) Only B, Sq and Sk may be dynamic.
    - (A5) G divides H, and both are from 1 to 2^24.
    - (A6) D and Dv are from 1 to 256.
    - (A7) `scale` is finite in the type of `lse`.
    - (A8) `strategy` names only axes of the mesh.
    - (A9) Any other attribute has a dialect prefix.
    - (A10) A dilated mask needs Sq = Sk.
  }];
  let results = (outs AnyRankedTensor:$out, AnyRankedTensor:$lse);
  let assemblyFormat = [{
    $query `,` $key `,` $value `` custom<UnsupportedPart>(ref($query)) attr-dict
    `:` functional-type(operands, results) `` custom<UnsupportedPart>(ref($query))
  }];
}

def Attn_SdpaBackwardOp : Attn_AttentionOp<"sdpa_backward", (ins
    AnyRankedTensor:$out, AnyRankedTensor:$lse, AnyRankedTensor:$dout,
    Optional<AnyRankedTensor>:$dlse, UnitAttr:$deterministic)> {
  let summary = "The gradients of attention";
  let description = [{
    ```mlir
    %dq, %dk, %dv = attn.sdpa_backward %q, %k, %v, %out, %lse, %dout
        dlse(%dlse : tensor<2x8x?xf32>) {mask = #attn.mask<causal>}
        : (...) -> (...)
    ```

    `out` and `lse` are the results of the `attn.sdpa` with the same Q, K, V and
    attributes. `dout`, and optionally `dlse`, are the gradients that arrive at
    them. A query with no key adds nothing to any gradient. A result that
    nothing uses is neither computed nor sent.

    On a GPU, the f16 and bf16 kernels add up dQ in an order that varies from
    run to run. With `deterministic` they give the same bits every time, for
    seven matrix products instead of five. Everything else always does.

    `-attn-partition` replaces the op with `attn.local_sdpa_backward`. The rules
    of `attn.sdpa` hold, and each gradient has the type of its tensor.
  }];
  let results = (outs
    AnyRankedTensor:$dquery, AnyRankedTensor:$dkey, AnyRankedTensor:$dvalue);
  let assemblyFormat = [{
    $query `,` $key `,` $value `,` $out `,` $lse `,` $dout
    `` custom<UnsupportedPart>(ref($query))
    (`dlse` `(` $dlse^ `:` type($dlse) `)`)?
    `` custom<UnsupportedPart>(ref($query)) attr-dict
    `:` ` ` `(` type($query) `,` type($key) `,` type($value) `,` type($out) `,`
            type($lse) `,` type($dout) `)`
    `->` ` ` `(` type($dquery) `,` type($dkey) `,` type($dvalue) `)`
    `` custom<UnsupportedPart>(ref($query))
  }];
}

#endif // ATTN_DIALECT_ATTN_IR_WHOLEOPS_TD
