//===- DocumentQueries.cpp - What formulas ask about a call's documents ---===//

#include "attn/Dialect/Attn/IR/Documents.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/Documents/Documents.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

// There is a global namespace `attn` too, so this file is not `using` ours.
namespace mlir::attn {

static_assert(kMaxIntervals == std::tuple_size_v<::attn::Chunks>);

Documents<Expr> getCallDocuments() {
  using Span = Documents<Expr>::Span;
  auto getPart = [](Expr extent, int64_t parts, Expr index) {
    ImplicitLocOpBuilder &builder = extent.getBuilder();
    ValueRange bounds =
        BalancedPartOp::create(
            builder, SmallVector<Type>(2 * kMaxIntervals, extent.getType()),
            extent, parts, index)
            .getBounds();
    Intervals<Expr> part;
    for (; !bounds.empty(); bounds = bounds.drop_front(2)) {
      Expr begin(builder, bounds[0]), end(builder, bounds[1]);
      part.append(begin, end - begin);
    }
    return part;
  };
  auto findSpan = [](Expr position, Span entries, Expr length) -> Span {
    ImplicitLocOpBuilder &builder = position.getBuilder();
    auto op = DocumentSpanOp::create(builder, position, entries.first,
                                     entries.second, length);
    return {{builder, op.getBegin()}, {builder, op.getEnd()}};
  };
  return {getPart, findSpan};
}

Documents<int64_t> getTypicalDocuments(Operation *function) {
  using Span = Documents<int64_t>::Span;
  ArrayRef<int64_t> offsets;
  if (std::optional<unsigned> argument = findDocumentsArgument(function))
    if (auto typical = cast<FunctionOpInterface>(function)
                           .getArgAttrOfType<DenseI64ArrayAttr>(
                               *argument, AttnDialect::kDocuments))
      offsets = typical;
  auto known = std::make_shared<::attn::Documents>(
      std::span(offsets.data(), offsets.size()));
  auto getPart = [known](int64_t extent, int64_t parts, int64_t index) {
    Intervals<int64_t> part;
    for (auto [begin, end] : known->getPart(extent, parts, index))
      part.append(begin, end - begin);
    return part;
  };
  auto findSpan = [known](int64_t position, Span entries, int64_t length) {
    auto [begin, end] =
        known->findSpan({entries.first, entries.second}, length, position);
    return Span(begin, end);
  };
  return {getPart, findSpan};
}

} // namespace mlir::attn
