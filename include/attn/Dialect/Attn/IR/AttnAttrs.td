//===- AttnAttrs.td - Shardings, masks and strategies ---------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_ATTNATTRS_TD
#define ATTN_DIALECT_ATTN_IR_ATTNATTRS_TD

include "attn/Dialect/Attn/IR/AttnBase.td"
include "mlir/IR/EnumAttr.td"

class Attn_Attr<string name, string attrMnemonic>
    : AttrDef<Attn_Dialect, name> {
  let mnemonic = attrMnemonic;
}

def Attn_Layout : I32Enum<"Layout", "how positions are dealt to the parts", [
  I32EnumCase<"Open", 0, "open">,
  I32EnumCase<"Contiguous", 1, "contiguous">,
  I32EnumCase<"Zigzag", 2, "zigzag">,
  I32EnumCase<"Striped", 3, "striped">,
  I32EnumCase<"Weighted", 4, "weights">,
  I32EnumCase<"Balanced", 5, "balanced">
]> {
  let cppNamespace = "::mlir::attn";
}

def Attn_Strategy : I32Enum<"Strategy", "how a split sequence is handled", [
  I32EnumCase<"Auto", 0, "auto">,
  I32EnumCase<"AllGather", 1, "all_gather">,
  I32EnumCase<"Ring", 2, "ring">,
  I32EnumCase<"AllToAll", 3, "all_to_all">,
  I32EnumCase<"SplitKV", 4, "split_kv">
]> {
  let cppNamespace = "::mlir::attn";
}

def Attn_ExchangeKind : I32EnumAttr<"ExchangeKind", "a kind of exchange", [
  I32EnumAttrCase<"SendRecv", 0, "send_recv">,
  I32EnumAttrCase<"AllGather", 1, "all_gather">,
  I32EnumAttrCase<"AllToAll", 2, "all_to_all">,
  I32EnumAttrCase<"ReduceScatter", 3, "reduce_scatter">,
  I32EnumAttrCase<"AllReduce", 4, "all_reduce">
]> {
  let cppNamespace = "::mlir::attn";
}

def Attn_Gaps : I32EnumAttr<"Gaps", "the gaps between some queries", [
  I32EnumAttrCase<"Zigzag", 0, "zigzag">,
  I32EnumAttrCase<"Striped", 1, "striped">
]> {
  let cppNamespace = "::mlir::attn";
}

def Attn_SplitAttr : Attn_Attr<"Split", "split"> {
  let summary = "How one dimension is split over mesh axes";
  let description = [{
    For an extent `n` and `p` parts, the product of the sizes of the axes (major
    axis first), part `r` holds:

    | Form | Positions |
    |---|---|
    | `{}` | all |
    | `?` | whatever propagation decides |
    | `{a, b}` | `[r c, (r + 1) c)` below `n`, with `c = ceil(n / p)` |
    | `{a} zigzag` | chunks `r` and `2p - 1 - r` of such a split into `2p` |
    | `{a} striped 64` | `i` with `(i / 64) mod p = r`; the block defaults to 1 |
    | `{a} weights [3, 1]` | from `floor(n W(r) / W(p))` to the next part; `W(r)` sums the first `r` weights |
    | `{a} balanced` | `floor(n / p)` positions, and one more if `r < n mod p`. Each call's documents decide which; see `attn.balanced_part` |
  }];
  let parameters = (ins
    ArrayRefParameter<"StringAttr">:$axes,
    "Layout":$layout,
    "int64_t":$block,
    ArrayRefParameter<"int64_t", "W(0) to W(p), for weights">:$weightSums);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static SplitAttr getWhole(MLIRContext *context);
    static SplitAttr getOpen(MLIRContext *context);
    /// Null, after an error, if the weights break rule S6.
    static SplitAttr getWeighted(function_ref<InFlightDiagnostic()> emitError,
                                 MLIRContext *context, ArrayRef<StringAttr> axes,
                                 ArrayRef<int64_t> weights);

    SmallVector<int64_t> getWeights() const;
    bool isOpen() const { return getLayout() == Layout::Open; }
    bool isSplit() const { return !getAxes().empty(); }
    bool isBalanced() const { return getLayout() == Layout::Balanced; }
    /// Whether each part is one interval.
    bool isConsecutive() const {
      return getLayout() != Layout::Zigzag && getLayout() != Layout::Striped &&
             !isBalanced();
    }
    bool sharesAxisWith(SplitAttr other) const;
    /// In any order.
    bool hasSameAxesAs(SplitAttr other) const;
  }];
}

def Attn_StageAttr : Attn_Attr<"Stage", "stage"> {
  let summary = "One index of a mesh axis, as a stage of a pipeline";
  let description = [{
    In a sharding it is written `on {pp = 1}`.
  }];
  let parameters = (ins "StringAttr":$axis, "int64_t":$index);
  let hasCustomAssemblyFormat = 1;
}

def Attn_ShardingAttr : Attn_Attr<"Sharding", "sharding"> {
  let summary = "How each dimension of a tensor is split over a mesh";
  let description = [{
    `#attn.sharding<@mesh, [{dp}, {tp}, {cp} zigzag, {} ]>` has one split for
    each dimension. An axis may be named once; the tensor is replicated over
    the axes that are not named.

    With `on {pp = 1}` after the splits, only the ranks at that index of the
    axis hold the tensor.
  }];
  let parameters = (ins
    "FlatSymbolRefAttr":$mesh,
    ArrayRefParameter<"SplitAttr">:$splits,
    OptionalParameter<"StageAttr">:$stage);
  let builders = [
    AttrBuilder<(ins "FlatSymbolRefAttr":$mesh, "ArrayRef<SplitAttr>":$splits), [{
      return $_get($_ctxt, mesh, splits, StageAttr());
    }]>];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Attn_MaskAttr : Attn_Attr<"Mask", "mask"> {
  let summary = "Which pairs of query and key are allowed";
  let description = [{
    For query `i`, let the diagonal `d` be `i`, or `i + Sk - Sq` with
    `bottom_right`. All conditions hold together:

    | Condition | Allows key `j` if |
    |---|---|
    | `causal` | `j <= d` |
    | `window = [left, right]` | `d - left <= j <= d + right`; -1 leaves a side open |
    | `dilated = [[w, r], ...]` | in some branch, `i / w = j / w`, and `(i mod w) mod r` and `(j mod w) mod r` equal the head's offset |

    A pair that `m` branches allow counts `m` times. The offset of head `h` is
    `h mod r`, or `h / ceil(H / r)` with `torchscale_offsets`.

    - (K1) A side of a window is at least -1.
    - (K2) There are at most 64 branches, with `w` and `r` from 1 to 2^48.
    - (K3) `torchscale_offsets` needs `dilated`.
  }];
  let parameters = (ins
    "bool":$causal, "bool":$bottomRight, "int64_t":$left, "int64_t":$right,
    ArrayRefParameter<"Branch">:$branches, "bool":$torchscaleOffsets);
  let builders = [AttrBuilder<(ins "bool":$causal, "bool":$bottomRight), [{
    return $_get($_ctxt, causal, bottomRight, kOpen, kOpen, ArrayRef<Branch>(),
                 false);
  }]>];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kOpen = -1;

    bool isDilated() const { return !getBranches().empty(); }
    bool allowsAll() const {
      return !getCausal() && getLeft() == kOpen && getRight() == kOpen &&
             !isDilated();
    }
    /// The same without its left bound, if fewer keys could move that left.
    MaskAttr forAnyKeyLength() const;
    /// The mask of a branch, among the rows that the branch selects.
    MaskAttr withinBranch(Branch branch) const;
  }];
}

def Attn_LinkAttr : Attn_Attr<"Link", "link"> {
  let summary = "How fast ranks along a mesh axis reach each other";
  let description = [{
    `#attn.link<bandwidth = 25.0e9, latency = 1.0e-5>` gives the bytes that a
    rank receives in a second, and the seconds that a transfer takes at least.
    `#attn.link<nvlink>`, `<pcie>` and `<network>` stand for usual figures.
  }];
  let parameters = (ins "FloatAttr":$bandwidth, "FloatAttr":$latency);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Null for an unknown name.
    static LinkAttr getNamed(MLIRContext *context, StringRef name);
  }];
}

def Attn_StrategyAttr : Attn_Attr<"Strategy", "strategy"> {
  let summary = "How attention handles a split sequence";
  let description = [{
    One strategy for all axes, `#attn.strategy<all_gather>`, or one for each
    named axis, `#attn.strategy<cp = all_gather>`; the others are `auto`. On an
    unsplit sequence a strategy has no effect.
  }];
  let parameters = (ins
    ArrayRefParameter<"StringAttr">:$axes,
    ArrayRefParameter<"Strategy">:$strategies);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    Strategy getStrategyOn(StringAttr axis) const;
  }];
}

#endif // ATTN_DIALECT_ATTN_IR_ATTNATTRS_TD
