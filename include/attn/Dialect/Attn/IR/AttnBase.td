//===- AttnBase.td - The attn dialect and its type ------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_ATTNBASE_TD
#define ATTN_DIALECT_ATTN_IR_ATTNBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Attn_Dialect : Dialect {
  let name = "attn";
  let cppNamespace = "::mlir::attn";
  let summary = "Attention over a mesh of devices";
  let description = [{
    The dialect has two levels. Users write the first, on whole tensors:
    `attn.mesh`, `attn.shard`, `attn.sdpa` and `attn.sdpa_backward`.
    `-attn-partition` turns that into the second, the program of one rank: index
    sets, collectives and local attention.
  }];
  let dependentDialects = ["arith::ArithDialect", "tensor::TensorDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{
    /// On an argument or result of a function: its `#attn.sharding`.
    static constexpr StringLiteral kSharding = "attn.sharding";
    /// On an op: one `#attn.sharding` for each result.
    static constexpr StringLiteral kShardings = "attn.shardings";
    /// On a function that is the program of one rank.
    static constexpr StringLiteral kPartitioned = "attn.partitioned";
    /// On an argument or result of such a function: its type before that.
    static constexpr StringLiteral kWholeType = "attn.whole_type";

    /// On an argument: the number of the result that may have its buffer.
    static constexpr StringLiteral kAliasesResult = "attn.aliases_result";
    /// On an argument: the host has its elements, which are the offsets of the
    /// call's documents. An `array<i64>` as its value gives typical ones.
    static constexpr StringLiteral kDocuments = "attn.documents";
    /// On the `scf.index_switch` whose cases are the stages of a pipeline.
    static constexpr StringLiteral kStages = "attn.stages";
    /// On a mesh: the size of a further axis, whose indices a rank computes one
    /// after the other.
    static constexpr StringLiteral kMicroBatches = "attn.micro_batches";
    static constexpr StringLiteral kMicroAxis = "micro";

    /// On an argument: an `array<i64>` of the extents that it usually has.
    static constexpr StringLiteral kTypicalShape = "attn.typical_shape";
    /// On a mesh: a dictionary from some of its axes to their `#attn.link`s.
    static constexpr StringLiteral kLinks = "attn.links";
    /// On a mesh: how many consecutive ranks share a node.
    static constexpr StringLiteral kRanksPerNode = "attn.ranks_per_node";
    /// On a mesh: the FLOP/s that a device reaches in attention.
    static constexpr StringLiteral kFlops = "attn.flops";
    /// On a mesh: the bytes that a rank may hold.
    static constexpr StringLiteral kMemoryLimit = "attn.memory_limit";

    static constexpr StringLiteral kAttributeNames[] = {
        kSharding, kShardings, kPartitioned, kWholeType, kAliasesResult,
        kDocuments, kStages, kMicroBatches, kTypicalShape, kLinks, kRanksPerNode,
        kFlops, kMemoryLimit};

  private:
    void registerAttributes();
    void registerBytecode();
  }];
}

def Attn_NoStrayAttributes : NativeOpTrait<"NoStrayAttributes"> {
  let cppNamespace = "::mlir::attn";
}

class Attn_Op<string mnemonic, list<Trait> traits = []>
    : Op<Attn_Dialect, mnemonic, traits # [Attn_NoStrayAttributes]>;

def Attn_IndexSetType : TypeDef<Attn_Dialect, "IndexSet"> {
  let mnemonic = "index_set";
  let summary = "ascending global positions along one dimension";
  let description = [{
    Ties a dimension of a local tensor to the whole tensor: local index `l`
    holds the `l`-th smallest position of the set. Unlike the parts of a
    sharding, the sets of two ranks may overlap.
  }];
}

def Attn_VariantType : TypeDef<Attn_Dialect, "Variant"> {
  let mnemonic = "variant";
  let summary = "what `attn.variant` describes";
}

def Attn_TransferType : TypeDef<Attn_Dialect, "Transfer"> {
  let mnemonic = "transfer";
  let summary = "tensors on their way between ranks";
}

#endif // ATTN_DIALECT_ATTN_IR_ATTNBASE_TD
