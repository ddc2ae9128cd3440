//===- EightBitQueries.cpp - Q of e4m3 ------------------------------------===//

#include "EightBitQueries.h"

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

void attn::widenEightBitQueries(Operation *root) {
  root->walk([](SdpaOp op) {
    TypedValue<RankedTensorType> narrow = op.getQuery();
    if (!isE4M3(narrow.getType().getElementType()))
      return;
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Type wide = op.getOut().getType().getElementType();
    auto loops = llvm::to_vector<5>(llvm::seq(narrow.getType().getRank()));
    Value empty = tensor::EmptyOp::create(
        builder, tensor::getMixedSizes(builder, op.getLoc(), narrow), wide);
    op.getQueryMutable().set(
        createGeneric(builder, {{narrow, loops}}, {empty, loops},
                      [&](ArrayRef<Expr> x) { return x.front().to(wide); }));
    op.setEightBitProducts(true);
  });
}
