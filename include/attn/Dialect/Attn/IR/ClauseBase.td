//===- ClauseBase.td - What ops with clauses share ------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_CLAUSEBASE_TD
#define ATTN_DIALECT_ATTN_IR_CLAUSEBASE_TD

include "attn/Dialect/Attn/IR/AttentionInterfaces.td"
include "attn/Dialect/Attn/IR/AttnAttrs.td"

def Attn_RealAttr : Attr<CPred<"::llvm::isa<::mlir::FloatAttr>($_self)">,
                         "a number with a decimal point, such as 1.0"> {
  let storageType = "::mlir::FloatAttr";
  let returnType = "::mlir::FloatAttr";
  let convertFromStorage = "$_self";
}

// See Clauses.h.
defvar Attn_ClauseOperands = (ins Variadic<AnyType>:$clause_operands);
defvar Attn_ClauseNames = (ins OptionalAttr<StrArrayAttr>:$clause_names);
defvar Attn_ClausesFormat = [{
  `` custom<Clauses>($clause_operands, type($clause_operands), $clause_names)
}];
defvar Attn_ClausesDeclaration = [{
  Clauses getClauses() { return {getClauseOperands(), getClauseNamesAttr()}; }
  Value getDlse() { return getClauses().get(Clause::DLse); }
}];

// An op has no `bodies`, or two: `score` and `where`, each of which may be
// empty.
defvar Attn_VariantAttributes = (ins
  OptionalAttr<Attn_RealAttr>:$softcap, OptionalAttr<Attn_RealAttr>:$dropout,
  OptionalAttr<ConfinedAttr<I64ArrayAttr, [ArrayCount<2>]>>:$block_size);
defvar Attn_VariantRegions = (region VariadicRegion<MaxSizedRegion<1>>:$bodies);
defvar Attn_VariantDeclaration = [{
  /// Null if the op has none.
  Block *getScoreBody() { return getBodyOrNull(getBodies(), 0); }
  Block *getWhereBody() { return getBodyOrNull(getBodies(), 1); }
}];

#endif // ATTN_DIALECT_ATTN_IR_CLAUSEBASE_TD
