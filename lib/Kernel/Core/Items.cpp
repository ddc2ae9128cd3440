//===- Items.cpp - Kernels with a thread for each item --------------------===//

#include "Items.h"

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kItemsPerBlock = 128;

Launch attn::createItemLaunch(KernelModule &kernels,
                              ImplicitLocOpBuilder &host) {
  return {kernels, host,
          KernelShape::withoutProducts(KernelKind::RowPass, host.getF32Type())};
}

SmallVector<Expr> attn::getSizes(ImplicitLocOpBuilder &host, Value buffer) {
  return llvm::map_to_vector(
      llvm::seq(cast<MemRefType>(buffer.getType()).getRank()),
      [&](int64_t dim) { return getSize(host, buffer, dim); });
}

Expr attn::multiply(ImplicitLocOpBuilder &host, ArrayRef<Expr> sizes) {
  Expr product = Expr::constant(host, host.getIndexType(), 1);
  for (Expr size : sizes)
    product = product * size;
  return product;
}

void attn::forEachItem(Launch &launch, ArrayRef<Expr> sizes,
                       function_ref<void(SmallVector<Expr>)> visit) {
  Expr total = multiply(launch.getHost(), sizes);
  Expr end = launch.passScalar(total);
  auto extents = llvm::map_to_vector(
      sizes, [&](Expr size) { return launch.passScalar(size); });
  launch.coverRows(divideUp(total, kItemsPerBlock), total.like(1),
                   total.like(1), Launch::Order::FirstRowsFirst);
  Expr first = launch.getRowBlock().batch * kItemsPerBlock;
  launch.getWorkgroup().shareLoop(
      first, min(first + kItemsPerBlock, end), {}, [&](Expr item) {
        SmallVector<Expr> indices(extents.size());
        for (size_t dim : llvm::reverse(llvm::seq(extents.size()))) {
          indices[dim] = item % extents[dim];
          item = item / extents[dim];
        }
        visit(std::move(indices));
      });
}
