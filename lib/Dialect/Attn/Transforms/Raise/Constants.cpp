//===- Constants.cpp - Constants that are functions of the indices --------===//

#include "Constants.h"

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::attn;

/// The bits of an element, by its place in row-major order.
using Reader = std::function<APInt(int64_t)>;
/// An element, from its indices along the dimensions that are longer than 1.
using Formula = std::function<Expr(ArrayRef<Expr>)>;

static Reader createReader(ElementsAttr data) {
  if (auto integers = dyn_cast<DenseIntElementsAttr>(data))
    return [first = integers.begin()](int64_t at) { return *(first + at); };
  if (auto reals = dyn_cast<DenseFPElementsAttr>(data))
    return [first = reals.begin()](int64_t at) {
      return (*(first + at)).bitcastToAPInt();
    };
  auto resource = dyn_cast<DenseResourceElementsAttr>(data);
  int64_t width = getByteWidth(data.getElementType());
  if (!resource || std::ssize(resource.getData()) != data.size() * width)
    return nullptr;
  return [=, bytes = resource.getData().data()](int64_t at) {
    uint64_t word = 0;
    std::memcpy(&word, bytes + at * width, width);
    return APInt(64, word).trunc(data.getElementType().getIntOrFloatBitWidth());
  };
}

static Expr spell(ImplicitLocOpBuilder &builder, Type type, const APInt &bits) {
  auto real = dyn_cast<FloatType>(type);
  TypedAttr number = real ? TypedAttr(FloatAttr::get(
                                type, APFloat(real.getFloatSemantics(), bits)))
                          : IntegerAttr::get(type, bits);
  return {builder, arith::ConstantOp::create(builder, number)};
}

static Formula findProgression(const Reader &read, Type type, int64_t count) {
  if (!type.isInteger(32) && !type.isInteger(64))
    return nullptr;
  APInt first = read(0), step = read(1) - first;
  for (int64_t at : llvm::seq<int64_t>(2, count))
    if (read(at) - read(at - 1) != step)
      return nullptr;
  return [=](ArrayRef<Expr> x) {
    Expr start = spell(x[0].getBuilder(), type, first),
         stride = spell(x[0].getBuilder(), type, step);
    return start + x[0].to(type) * stride;
  };
}

static Formula findBand(const Reader &read, Type type, int64_t rows,
                        int64_t columns) {
  APInt inside = read(0);
  auto findReach = [&](int64_t count, int64_t stride) {
    int64_t reach = 0;
    while (reach + 1 < count && read((reach + 1) * stride) == inside)
      ++reach;
    return reach;
  };
  int64_t left = findReach(rows, columns), right = findReach(columns, 1);
  APInt outside = read(left < rows - 1 ? (rows - 1) * columns : columns - 1);
  for (int64_t row : llvm::seq(rows))
    for (int64_t column : llvm::seq(columns))
      if (read(row * columns + column) !=
          (row - left <= column && column <= row + right ? inside : outside))
        return nullptr;
  return [=](ArrayRef<Expr> x) {
    Expr distance = x[1] - x[0],
         ifInside = spell(x[0].getBuilder(), type, inside),
         ifOutside = spell(x[0].getBuilder(), type, outside);
    Expr reachesLeft = -left <= distance;
    return select(reachesLeft & (distance <= right), ifInside, ifOutside);
  };
}

static void compute(arith::ConstantOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!type || type.getNumElements() < 3 || getSplat(op) ||
      !isSupportedElement(type.getElementType()) ||
      op->hasAttr(AttnDialect::kShardings))
    return;
  auto dims =
      llvm::filter_to_vector(llvm::seq(type.getRank()), [&](int64_t dim) {
        return type.getDimSize(dim) != 1;
      });
  Reader read = createReader(cast<ElementsAttr>(op.getValue()));
  if (!read || dims.size() > 2)
    return;
  int64_t rows = type.getDimSize(dims.front());
  Formula formula = dims.size() == 1
                        ? findProgression(read, type.getElementType(), rows)
                        : findBand(read, type.getElementType(), rows,
                                   type.getDimSize(dims.back()));
  if (!formula)
    return;
  auto replace = [&](Operation *old) {
    ImplicitLocOpBuilder builder(old->getLoc(), old);
    Value empty = tensor::EmptyOp::create(builder, old->getResultTypes()[0],
                                          ValueRange());
    old->getResult(0).replaceAllUsesWith(
        createGeneric(builder, {}, inOrder(empty), [&](ArrayRef<Expr>) {
          return formula(llvm::map_to_vector(dims, [&](int64_t dim) {
            return Expr(builder, linalg::IndexOp::create(builder, dim));
          }));
        }));
  };
  // A model cuts the mask for its length out of one for the longest.
  for (Operation *user : op->getUsers())
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
        slice && slice.getDroppedDims().none() && slice.hasUnitStride() &&
        llvm::all_of(slice.getMixedOffsets(), isZeroInteger) &&
        slice.getType().hasStaticShape())
      replace(slice);
  replace(op);
}

void attn::computeRegularConstants(func::FuncOp function) {
  function.walk(compute);
}
