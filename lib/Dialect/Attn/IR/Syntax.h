//===- Syntax.h - Custom parts of the assembly formats --------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_IR_SYNTAX_H
#define ATTN_LIB_DIALECT_ATTN_IR_SYNTAX_H

#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// `{pp = 1}`
ParseResult parseStage(AsmParser &parser, StageAttr &stage);
void printStage(AsmPrinter &printer, Operation *op, StageAttr stage);

/// `{cp} zigzag`
ParseResult parseSplit(AsmParser &parser, SplitAttr &split);
void printSplit(AsmPrinter &printer, Operation *, SplitAttr split);

/// `<dp = 2, tp = 4>`
ParseResult parseMeshAxes(AsmParser &parser, ArrayAttr &names,
                          DenseI64ArrayAttr &sizes);
void printMeshAxes(AsmPrinter &printer, Operation *, ArrayAttr names,
                   DenseI64ArrayAttr sizes);

/// `bias(%b : T) segments(%qs, %ks : T, T)`, in any order.
ParseResult
parseClauses(OpAsmParser &parser,
             SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands,
             SmallVectorImpl<Type> &types, ArrayAttr &names);
void printClauses(OpAsmPrinter &printer, Operation *, ValueRange operands,
                  TypeRange, ArrayAttr names);

/// `[%ids, dim 2]`
ParseResult
parseSubscripts(OpAsmParser &parser,
                SmallVectorImpl<OpAsmParser::UnresolvedOperand> &indices,
                DenseI64ArrayAttr &dims);
void printSubscripts(OpAsmPrinter &printer, Operation *, ValueRange indices,
                     DenseI64ArrayAttr dims);

/// `score {...} where {...}`
ParseResult parseBodies(OpAsmParser &parser,
                        SmallVectorImpl<std::unique_ptr<Region>> &bodies);
void printBodies(OpAsmPrinter &printer, Operation *,
                 MutableArrayRef<Region> bodies);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_IR_SYNTAX_H
