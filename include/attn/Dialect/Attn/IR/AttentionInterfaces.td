//===- AttentionInterfaces.td - What the ops of attention share -----------===//

#ifndef ATTN_DIALECT_ATTN_IR_ATTENTIONINTERFACES_TD
#define ATTN_DIALECT_ATTN_IR_ATTENTIONINTERFACES_TD

include "mlir/IR/Interfaces.td"


def Attn_AttentionOpInterface : OpInterface<"AttentionOpInterface"> {
  let cppNamespace = "::mlir::attn";
  let description = [{
    An op that computes the scores of queries against keys: forward or
    backward, on whole tensors or on one rank's.
  }];
  let methods = [
    InterfaceMethod<"Q.", "::mlir::Value", "getQuery">,
    InterfaceMethod<"K.", "::mlir::Value", "getKey">,
    InterfaceMethod<"V.", "::mlir::Value", "getValue">,
    InterfaceMethod<"How many query heads read one K/V head.", "int64_t", "getGroupSize">,
    InterfaceMethod<"Null for the default.", "::mlir::FloatAttr", "getScaleAttr">,
    InterfaceMethod<"May be null.", "::mlir::attn::MaskAttr", "getMaskAttr">,
    InterfaceMethod<"See `Clauses.h`.", "::mlir::OperandRange", "getClauseOperands">,
    InterfaceMethod<"May be null.", "::mlir::ArrayAttr", "getClauseNamesAttr">,
    InterfaceMethod<"Only of a verified op.", "::mlir::attn::Clauses", "getClauses">
  ];
  let extraSharedClassDeclaration = [{
    double getScaleOrDefault() {
      if (::mlir::FloatAttr scale = $_op.getScaleAttr())
        return scale.getValueAsDouble();
      if ($_op.getClauses().get(::mlir::attn::Clause::Scale))
        return 1;
      auto query = ::llvm::cast<::mlir::ShapedType>($_op.getQuery().getType());
      return 1 / std::sqrt(query.getDimSize(kFeatureDim));
    }
  }];
}

def Attn_WholeAttentionOpInterface
    : OpInterface<"WholeAttentionOpInterface", [Attn_AttentionOpInterface]> {
  let cppNamespace = "::mlir::attn";
  let description = "Attention as users write it, before partitioning.";
  let methods = [
    InterfaceMethod<"Null for `auto`.", "::mlir::attn::StrategyAttr", "getStrategyAttr">,
    InterfaceMethod<"See the ops.", "bool", "getDeterministic">
  ];
}

def Attn_LocalAttentionOpInterface
    : OpInterface<"LocalAttentionOpInterface", [Attn_AttentionOpInterface]> {
  let cppNamespace = "::mlir::attn";
  let description = [{
    Attention on one rank, with the index sets that give the global position of
    everything that it holds.
  }];
  let methods = [
    InterfaceMethod<"Of all tensors.", "::mlir::Value", "getBatches">,
    InterfaceMethod<"Of Q.", "::mlir::Value", "getQueryHeads">,
    InterfaceMethod<"Of Q.", "::mlir::Value", "getQueryRows">,
    InterfaceMethod<"Of K and V.", "::mlir::Value", "getKeyHeads">,
    InterfaceMethod<"Of K and V.", "::mlir::Value", "getKeyRows">,
    InterfaceMethod<"The global Sq.", "::mlir::Value", "getQueryLength">,
    InterfaceMethod<"The global Sk.", "::mlir::Value", "getKeyLength">
  ];
}

def Attn_VariantOwnerOpInterface : OpInterface<"VariantOwnerOpInterface"> {
  let cppNamespace = "::mlir::attn";
  let description = [{
    An op that holds the softcap, the dropout, the block size and the regions of
    attention. Each of them may be null.
  }];
  let methods = [
    InterfaceMethod<"The cap.", "::mlir::FloatAttr", "getSoftcapAttr">,
    InterfaceMethod<"The share that is dropped.", "::mlir::FloatAttr", "getDropoutAttr">,
    InterfaceMethod<"Of `key_blocks`.", "::mlir::ArrayAttr", "getBlockSizeAttr">,
    InterfaceMethod<"Of the region `score`.", "::mlir::Block *", "getScoreBody">,
    InterfaceMethod<"Of the region `where`.", "::mlir::Block *", "getWhereBody">
  ];
}

#endif // ATTN_DIALECT_ATTN_IR_ATTENTIONINTERFACES_TD
