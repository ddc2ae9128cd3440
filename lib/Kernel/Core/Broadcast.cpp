//===- Broadcast.cpp - Buffers whose positions share elements -------------===//

#include "Broadcast.h"

#include "Launch.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

static Expr toExpr(ImplicitLocOpBuilder &host, OpFoldResult number) {
  return {host, getValueOrCreateConstantIndexOp(host, host.getLoc(), number)};
}

Expr attn::countDistinct(ImplicitLocOpBuilder &host, Value buffer,
                         int64_t dim) {
  Expr stride =
      toExpr(host, memref::ExtractStridedMetadataOp::create(host, buffer)
                       .getConstifiedMixedStrides()[dim]);
  Expr size = getSize(host, buffer, dim);
  return select(equal(stride, 0), min(size, 1), size);
}

/// `change` edits the sizes and the strides.
static Value createView(ImplicitLocOpBuilder &host, Value buffer,
                        function_ref<void(MutableArrayRef<OpFoldResult>,
                                          MutableArrayRef<OpFoldResult>)>
                            change) {
  auto parts = memref::ExtractStridedMetadataOp::create(host, buffer);
  SmallVector<OpFoldResult> sizes = parts.getConstifiedMixedSizes(),
                            strides = parts.getConstifiedMixedStrides();
  change(sizes, strides);
  return memref::ReinterpretCastOp::create(host, parts.getBaseBuffer(),
                                           parts.getConstifiedMixedOffset(),
                                           sizes, strides);
}

Value attn::keepDistinct(ImplicitLocOpBuilder &host, Value buffer,
                         int64_t dim) {
  return createView(host, buffer, [&](auto sizes, auto) {
    sizes[dim] = Value(countDistinct(host, buffer, dim));
  });
}

Value attn::broadcastSingles(ImplicitLocOpBuilder &host, Value buffer) {
  return createView(host, buffer, [&](auto, auto strides) {
    for (auto [dim, known] : llvm::enumerate(strides)) {
      Expr size = getSize(host, buffer, dim);
      known = Value(select(equal(size, 1), size.like(0), toExpr(host, known)));
    }
  });
}
