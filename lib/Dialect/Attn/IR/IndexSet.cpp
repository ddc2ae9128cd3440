//===- IndexSet.cpp - The positions that a rank holds ---------------------===//

#include "attn/Dialect/Attn/IR/IndexSet.h"

using namespace mlir;
using namespace mlir::attn;

SmallVector<IndexSet<int64_t>> attn::getParts(const Mesh &mesh, SplitAttr split,
                                              int64_t extent) {
  int64_t parts = mesh.countParts(split.getAxes());
  return llvm::map_to_vector(llvm::seq(parts), [&](int64_t index) {
    return IndexSet<int64_t>::getPart(split, parts, extent, index);
  });
}

IndexSet<Expr> attn::getRun(ImplicitLocOpBuilder &builder, Value set) {
  auto run = set.getDefiningOp<RunOp>();
  return {{builder, run.getStart()},
          {builder, run.getBlock()},
          {builder, run.getStride()},
          {builder, run.getCount()}};
}
