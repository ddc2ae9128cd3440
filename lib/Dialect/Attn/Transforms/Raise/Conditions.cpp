//===- Conditions.cpp - What a condition means, however it is spelled -----===//

#include "Conditions.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::arith;

/// Runs the folder of a scalar's op. Returns null if that gives no constant.
static Attribute fold(Value scalar, function_ref<Attribute(Value)> evaluate) {
  Operation *op = scalar.getDefiningOp();
  if (auto choice = dyn_cast<SelectOp>(op)) {
    Attribute condition = evaluate(choice.getCondition());
    return condition ? evaluate(op->getOperand(
                           matchPattern(condition, m_Zero()) ? 2 : 1))
                     : nullptr;
  }
  auto operands = llvm::map_to_vector(op->getOperands(), evaluate);
  SmallVector<OpFoldResult> results;
  if (llvm::is_contained(operands, nullptr) ||
      failed(op->fold(operands, results)) || results.empty())
    return nullptr;
  auto same = dyn_cast<Value>(results.front());
  Attribute result = same ? evaluate(same) : cast<Attribute>(results.front());
  return isa_and_present<IntegerAttr, FloatAttr>(result) ? result : nullptr;
}

namespace {
/// query i + key j + constant
struct Linear {
  Linear operator*(int64_t factor) const {
    return {query * factor, key * factor, constant * factor};
  }
  Linear operator-(Linear other) const {
    return {query - other.query, key - other.key, constant - other.constant};
  }
  /// So that nothing overflows.
  bool isSmall() const {
    return std::max(std::abs(query), std::abs(key)) <= 64 &&
           std::abs(constant) <= INT32_MAX;
  }

  int64_t query, key, constant;
};

/// Evaluates scalars on the diagonals `j - i` from `first` on, as far as every
/// comparison on the way comes out the same.
class Diagonals {
public:
  Diagonals(const PairSpace &pairs, int64_t lastQuery, int64_t lastKey,
            int64_t first)
      : pairs(pairs), lastQuery(lastQuery), lastKey(lastKey), first(first),
        last(lastKey) {}

  /// Null unless it is the same on all pairs of those diagonals.
  Attribute evaluate(Value scalar);
  int64_t getLast() const { return last; }

private:
  std::optional<bool> isNegative(Linear number);
  std::optional<bool> compare(CmpIPredicate predicate, Linear lhs, Linear rhs);
  std::optional<Linear> getLinear(Value integer);
  std::optional<Linear> computeLinear(Value integer);
  bool isComputed(Value scalar) const {
    return isa<OpResult>(scalar) &&
           scalar.getParentRegion() == Value(pairs.query).getParentRegion();
  }

  const PairSpace &pairs;
  int64_t lastQuery, lastKey, first, last;
  DenseMap<Value, Attribute> constants;
  DenseMap<Value, std::optional<Linear>> linears;
};
} // namespace

std::optional<bool> Diagonals::isNegative(Linear number) {
  auto [query, key, constant] = number;
  if (key == 0 || query != -key) {
    auto getExtreme = [&](int64_t sign) {
      return constant + (sign * query > 0) * query * lastQuery +
             (sign * key > 0) * key * lastKey;
    };
    return getExtreme(-1) < 0 && getExtreme(1) >= 0
               ? std::nullopt
               : std::optional(getExtreme(1) < 0);
  }
  // The diagonal after which the answer changes.
  int64_t change = key > 0 ? llvm::divideFloorSigned(-constant - 1, key)
                           : llvm::divideFloorSigned(constant, -key);
  if (change >= first)
    last = std::min(last, change);
  return key * first + constant < 0;
}

std::optional<bool> Diagonals::compare(CmpIPredicate predicate, Linear lhs,
                                       Linear rhs) {
  using enum CmpIPredicate;
  auto choose = [&](CmpIPredicate signedOne, CmpIPredicate unsignedOne) {
    return predicate == signedOne || predicate == unsignedOne;
  };
  if (predicate == eq || predicate == ne) {
    std::optional<bool> less = isNegative(lhs - rhs),
                        more = isNegative(rhs - lhs);
    return less && more ? std::optional((*less || *more) == (predicate == ne))
                        : std::nullopt;
  }
  if (choose(sgt, ugt) || choose(sle, ule))
    std::swap(lhs, rhs);
  std::optional<bool> less = isNegative(lhs - rhs);
  if (llvm::is_contained({ult, ule, ugt, uge}, predicate)) {
    std::optional<bool> isHuge = isNegative(lhs), otherIs = isNegative(rhs);
    if (!isHuge || !otherIs)
      return std::nullopt;
    less = isHuge == otherIs ? less : otherIs;
  }
  return less ? std::optional(*less == (choose(slt, ult) || choose(sgt, ugt)))
              : std::nullopt;
}

std::optional<Linear> Diagonals::computeLinear(Value integer) {
  if (integer == pairs.query)
    return Linear{1, 0, 0};
  if (integer == pairs.key)
    return Linear{0, 1, 0};
  // A narrower type would wrap.
  Operation *op = integer.getDefiningOp();
  if (!isComputed(integer) || getByteWidth(integer.getType()) < 4)
    return std::nullopt;
  if (auto constant = dyn_cast_if_present<IntegerAttr>(evaluate(integer)))
    return Linear{0, 0, std::max(constant.getInt(), -INT64_MAX)};
  if (auto choice = dyn_cast<SelectOp>(op)) {
    Attribute condition = evaluate(choice.getCondition());
    return condition ? getLinear(op->getOperand(
                           matchPattern(condition, m_Zero()) ? 2 : 1))
                     : std::nullopt;
  }
  if (isa<IndexCastOp, ExtSIOp, TruncIOp>(op))
    return getLinear(op->getOperand(0));
  if (!isa<AddIOp, SubIOp, MulIOp, MinSIOp, MaxSIOp, math::AbsIOp>(op))
    return std::nullopt;

  std::optional<Linear> a = getLinear(op->getOperand(0)),
                        b = getLinear(op->getOperands().back());
  if (!a || !b)
    return std::nullopt;
  if (isa<AddIOp, SubIOp>(op))
    return *a - *b * (isa<AddIOp>(op) ? -1 : 1);
  if (isa<MulIOp>(op))
    return b->query == 0 && b->key == 0 ? std::optional(*a * b->constant)
                                        : std::nullopt;
  if (isa<math::AbsIOp>(op))
    b = *a * -1;
  std::optional<bool> isLess = isNegative(*a - *b);
  return isLess ? (*isLess == isa<MinSIOp>(op) ? a : b) : std::nullopt;
}

std::optional<Linear> Diagonals::getLinear(Value integer) {
  if (!linears.contains(integer)) {
    std::optional<Linear> linear = computeLinear(integer);
    linears[integer] = linear && linear->isSmall() ? linear : std::nullopt;
  }
  return linears.at(integer);
}

Attribute Diagonals::evaluate(Value scalar) {
  if (!isComputed(scalar))
    return nullptr;
  if (auto known = constants.find(scalar); known != constants.end())
    return known->second;
  Attribute result = fold(scalar, [&](Value each) { return evaluate(each); });
  if (auto op = scalar.getDefiningOp<CmpIOp>(); op && !result) {
    std::optional<Linear> lhs = getLinear(op.getLhs()),
                          rhs = getLinear(op.getRhs());
    if (std::optional<bool> holds =
            lhs && rhs ? compare(op.getPredicate(), *lhs, *rhs) : std::nullopt)
      result = BoolAttr::get(op.getContext(), *holds);
  }
  return constants[scalar] = result;
}

void Window::narrowTo(Window other) {
  for (auto [side, reach] :
       {std::pair(&left, other.left), std::pair(&right, other.right)})
    if (reach != MaskAttr::kOpen && (*side == MaskAttr::kOpen || reach < *side))
      *side = reach;
}

MaskAttr Window::getMask(MLIRContext *context) const {
  if (left == MaskAttr::kOpen && right == MaskAttr::kOpen)
    return nullptr;
  if (left == MaskAttr::kOpen && right == 0)
    return MaskAttr::get(context, /*causal=*/true, /*bottomRight=*/false);
  return MaskAttr::get(context, /*causal=*/right == 0, /*bottomRight=*/false,
                       left, right, ArrayRef<Branch>(),
                       /*torchscaleOffsets=*/false);
}

std::optional<Window> attn::findWindow(const PairSpace &pairs, Value condition,
                                       bool expected) {
  auto getLast = [](int64_t extent) {
    return std::max<int64_t>(
        (ShapedType::isStatic(extent) ? extent : kMaxExtent) - 1, 0);
  };
  int64_t lastQuery = getLast(pairs.queries), lastKey = getLast(pairs.keys);
  std::optional<std::pair<int64_t, int64_t>> allowed;
  constexpr int kMaxStretches = 32;
  int stretches = 0;
  for (int64_t first = -lastQuery; first <= lastKey;) {
    Diagonals stretch(pairs, lastQuery, lastKey, first);
    Attribute value = stretch.evaluate(condition);
    if (!value || ++stretches > kMaxStretches)
      return std::nullopt;
    if (matchPattern(value, m_Zero()) != expected) {
      if (allowed && allowed->second != first - 1)
        return std::nullopt;
      allowed = {allowed ? allowed->first : first, stretch.getLast()};
    }
    first = stretch.getLast() + 1;
  }
  if (!allowed || allowed->first > 0 || allowed->second < 0)
    return std::nullopt;
  return Window{allowed->first == -lastQuery ? MaskAttr::kOpen
                                             : -allowed->first,
                allowed->second == lastKey ? MaskAttr::kOpen : allowed->second};
}

std::optional<TruthTable> TruthTable::of(Tracer &tracer, Value scalar) {
  // Those that follow from i1s and constants, and those i1s.
  DenseSet<Value> derived;
  auto isKnown = [&](Value value) {
    return derived.contains(value) || value.getType().isInteger(1);
  };
  for (Operation *op : tracer.getSlice(scalar))
    if (llvm::all_of(op->getOperands(), isKnown))
      derived.insert(op->getResult(0));
  if (!derived.contains(scalar))
    return std::nullopt;
  SetVector<Value> reached;
  reached.insert(scalar);
  TruthTable table;
  for (size_t index = 0; index < reached.size(); ++index) {
    if (derived.contains(reached[index]))
      reached.insert_range(reached[index].getDefiningOp()->getOperands());
    else
      table.inputs.push_back(reached[index]);
  }
  constexpr size_t kMaxInputs = 6;
  if (table.inputs.size() > kMaxInputs)
    return std::nullopt;

  for (unsigned row : llvm::seq(1U << table.inputs.size())) {
    DenseMap<Value, Attribute> values;
    for (auto [bit, input] : llvm::enumerate(table.inputs))
      values[input] = BoolAttr::get(scalar.getContext(), row >> bit & 1);
    std::function<Attribute(Value)> evaluate = [&](Value value) {
      if (!values.contains(value) && derived.contains(value)) {
        Attribute folded = fold(value, evaluate);
        values[value] = folded;
      }
      return values.lookup(value);
    };
    if (!table.values.emplace_back(evaluate(scalar)))
      return std::nullopt;
  }
  return table;
}
