//===- Memory.cpp - Typed pointers for kernels ----------------------------===//

#include "Memory.h"

#include "E4M3.h"
#include "Vectors.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "attn/Support/Control.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;

Pointer Pointer::operator+(Expr offset) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  return {{builder, LLVM::GEPOp::create(builder, address.getType(), element,
                                        address, ValueRange{Value(offset)})},
          element};
}

Pointer Pointer::operator+(int64_t offset) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  if (offset == 0)
    return *this;
  return *this + Expr::constant(builder, builder.getI32Type(), offset);
}

Expr Pointer::load() const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  return {builder, LLVM::LoadOp::create(builder, element, address)};
}

Expr Pointer::loadVector(int64_t count, int64_t alignment) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  return {builder, LLVM::LoadOp::create(
                       builder, VectorType::get(count, element), address,
                       std::max(alignment, getByteWidth(element)))};
}

void Pointer::store(Expr value, int64_t alignment) const {
  LLVM::StoreOp::create(address.getBuilder(), value, address,
                        std::max(alignment, getByteWidth(element)));
}

static Value getAddresses(Pointer start, Expr offsets) {
  Type type =
      cast<VectorType>(offsets.getType()).clone(start.address.getType());
  return LLVM::GEPOp::create(offsets.getBuilder(), type, start.element,
                             start.address, ValueRange{Value(offsets)});
}

/// x86 would call a library to merge the paths of a 16-bit float.
static Pointer asBits(Pointer pointer) {
  return pointer.as(IntegerType::get(pointer.element.getContext(),
                                     pointer.element.getIntOrFloatBitWidth()));
}

Expr Pointer::read(Expr offset, std::optional<Expr> condition) const {
  if (isNarrowReal(element))
    return asBits(*this).read(offset, condition).bitcast(element);
  ImplicitLocOpBuilder &builder = address.getBuilder();
  Expr isRead =
      condition.value_or(Expr::constant(builder, builder.getI1Type(), 1));
  Expr zero = broadcastLike(Expr::constant(builder, element, 0), offset);
  if (isa<VectorType>(offset.getType()))
    return {builder, LLVM::masked_gather::create(
                         builder, zero.getType(), getAddresses(*this, offset),
                         broadcastLike(isRead, offset), Value(zero),
                         getByteWidth(element))};
  SmallVector<Expr> value{zero};
  when(isRead, {&value}, [&] {
    auto load =
        LLVM::LoadOp::create(builder, element, (*this + offset).address);
    load.setInvariant(true);
    value = {{builder, load}};
  });
  return value.front();
}

void Pointer::write(Expr offset, Expr value, Expr condition) const {
  if (!isa<VectorType>(value.getType()))
    return when(condition, [&] { (*this + offset).store(value); });
  Pointer bits = asBits(*this);
  LLVM::masked_scatter::create(
      address.getBuilder(), Value(value.bitcast(bits.element)),
      getAddresses(bits, broadcastLike(offset, value)),
      broadcastLike(condition, value), getByteWidth(element));
}

Expr Pointer::loadLanes(Expr mask) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  Expr zero =
      broadcastLike(Expr::constant(builder, asBits(*this).element, 0), mask);
  return Expr(builder,
              LLVM::MaskedLoadOp::create(builder, zero.getType(), address, mask,
                                         Value(zero), getByteWidth(element)))
      .bitcast(element);
}

void Pointer::storeLanes(Expr value, Expr mask) const {
  LLVM::MaskedStoreOp::create(address.getBuilder(),
                              Value(value.bitcast(asBits(*this).element)),
                              address, mask, getByteWidth(element));
}

Expr DeviceArray::getOffset(ArrayRef<Expr> indices) const {
  ImplicitLocOpBuilder &builder = start.address.getBuilder();
  Expr offset = Expr::constant(builder, builder.getI64Type(), 0);
  for (auto [index, stride] : llvm::zip_equal(indices, strides))
    if (!matchPattern(stride, m_Zero()))
      offset = offset + index.to(builder.getI64Type()) * stride;
  return offset;
}

Expr DeviceArray::read(ArrayRef<Expr> indices,
                       std::optional<Expr> condition) const {
  return decode(start.read(getOffset(indices), condition));
}

Expr DeviceArray::readNearby(ArrayRef<Expr> indices,
                             std::optional<Expr> condition) const {
  Expr offsets = getOffset(indices);
  if (!isa<VectorType>(offsets.getType()))
    return decode(start.read(offsets, condition));
  Pointer bits = asBits(start);
  int64_t lanes = countLanes(offsets);
  SmallVector<Expr> value{broadcastLike(
      Expr::constant(offsets.getBuilder(), bits.element, 0), offsets)};
  when(condition.value_or(equal(offsets.getLane(0).like(0), 0)), {&value}, [&] {
    branchOnOrder(
        offsets, {&value},
        [&](Expr first, bool rises) {
          Expr run = (bits + first).loadVector(lanes);
          value = {rises ? run : reverseLanes(run)};
        },
        [&] { value = {bits.read(offsets)}; });
  });
  return decode(value.front().bitcast(start.element));
}

Expr DeviceArray::decode(Expr stored) const {
  if (holdsE4M3)
    return widenE4M3(stored);
  return holdsFlags ? equal(stored, 0) ^ 1 : stored;
}

Expr DeviceArray::encode(Expr value) const {
  if (holdsE4M3)
    return roundToE4M3(value);
  return holdsFlags ? value.toUnsigned(start.element) : value.to(start.element);
}

Matrix Matrix::dropRows(Expr count) const {
  assert(!locateScale && "a tile with scales is fetched whole");
  if (!locateRow)
    return {getRow(count), rowStride, columns};
  return {start, rowStride, columns, [count, locate = locateRow](Expr row) {
            return locate(row + count.to(row.getType()));
          }};
}
