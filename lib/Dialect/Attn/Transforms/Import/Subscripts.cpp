//===- Subscripts.cpp - Where the updates of a scatter go -----------------===//

#include "Subscripts.h"

#include "Dialect/Attn/Transforms/Shardings/Extents.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::arith;

static Value createIndices(ImplicitLocOpBuilder &builder, Value updates,
                           const Subscript &subscript, Value extent,
                           bool dropsOutside) {
  const std::optional<Indexed> &start = subscript.start;
  std::optional<int64_t> window = subscript.window;
  SmallVector<Indexed, 1> inputs;
  if (start && isa<TensorType>(start->tensor.getType()))
    inputs.push_back(*start);
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, builder.getLoc(), updates);
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (window != dim && !(start && llvm::is_contained(start->loops, dim)))
      size = builder.getIndexAttr(1);
  Value length =
      window ? builder.createOrFold<tensor::DimOp>(updates, *window) : nullptr;
  Type i64 = builder.getI64Type();
  return createGeneric(
      builder, inputs, inOrder(tensor::EmptyOp::create(builder, sizes, i64)),
      [&](ArrayRef<Expr> x) {
        auto get = [&](Value number) { return Expr(builder, number).to(i64); };
        Expr first = !start           ? x.back().like(0)
                     : inputs.empty() ? get(start->tensor)
                                      : x[0].to(i64);
        if (!window)
          return first;
        Expr index = first + get(linalg::IndexOp::create(builder, *window));
        return dropsOutside
                   ? select((0 <= first) & (first <= get(extent) - get(length)),
                            index, index.like(-1))
                   : index;
      });
}

Value attn::createScatter(ImplicitLocOpBuilder &builder, AtomicRMWKind kind,
                          Value destination, Value updates,
                          ArrayRef<Subscript> subscripts, bool dropsOutside) {
  SmallVector<int64_t> dims;
  SmallVector<Value> indices;
  for (auto [dim, subscript] : llvm::enumerate(subscripts)) {
    if (Extents extents; !subscript.start && subscript.window &&
                         extents.getShape(updates)[*subscript.window] ==
                             extents.getShape(destination)[dim]) {
      dims.push_back(*subscript.window);
      continue;
    }
    dims.push_back(ScatterOp::kIndexed);
    indices.push_back(createIndices(
        builder, updates, subscript,
        builder.createOrFold<tensor::DimOp>(destination, dim), dropsOutside));
  }
  return ScatterOp::create(builder, kind, destination, updates, indices, dims,
                           dropsOutside);
}

Value attn::takeIndex(ImplicitLocOpBuilder &builder, Value tensor, int64_t dim,
                      int64_t index) {
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(
                                builder, builder.getLoc(), tensor),
                            offsets(sizes.size(), builder.getIndexAttr(0)),
                            strides(sizes.size(), builder.getIndexAttr(1));
  offsets[dim] = builder.getIndexAttr(index);
  sizes[dim] = builder.getIndexAttr(1);
  return builder.createOrFold<tensor::ExtractSliceOp>(tensor, offsets, sizes,
                                                      strides);
}

std::optional<AtomicRMWKind> attn::getFoldKind(Operation *op) {
  using enum AtomicRMWKind;
  if (!op)
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<AtomicRMWKind>>(op)
      .Case([](AddFOp) { return addf; })
      .Case([](AddIOp) { return addi; })
      .Case([](MulFOp) { return mulf; })
      .Case([](MulIOp) { return muli; })
      .Case([](MaximumFOp) { return maximumf; })
      .Case([](MinimumFOp) { return minimumf; })
      .Case([](MaxNumFOp) { return maxnumf; })
      .Case([](MinNumFOp) { return minnumf; })
      .Case([](MaxSIOp) { return maxs; })
      .Case([](MinSIOp) { return mins; })
      .Case([](MaxUIOp) { return maxu; })
      .Case([](MinUIOp) { return minu; })
      .Case([](AndIOp) { return andi; })
      .Case([](OrIOp) { return ori; })
      .Case([](XOrIOp) { return xori; })
      .Default(std::nullopt);
}
