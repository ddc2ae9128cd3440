//===- Assertions.cpp - Checks for what a body leaves undefined -----------===//

#include "Assertions.h"

#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Support/Expr.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;

static Expr getFalse(ImplicitLocOpBuilder &builder) {
  return Expr::constant(builder, builder.getI1Type(), 0);
}

/// Whether `index` is a loop's, and that loop is no longer than `extent`.
static bool staysBelow(Value index, int64_t extent) {
  auto loop = index.getDefiningOp<linalg::IndexOp>();
  if (!loop || ShapedType::isDynamic(extent))
    return false;
  int64_t count = cast<linalg::LinalgOp>(loop->getParentOp())
                      .getStaticLoopRanges()[loop.getDim()];
  return ShapedType::isStatic(count) && count <= extent;
}

static Expr isOutside(ImplicitLocOpBuilder &builder, tensor::ExtractOp read) {
  ImplicitLocOpBuilder outside(read.getLoc(), read->getParentOp());
  RankedTensorType type = read.getTensor().getType();
  Expr result = getFalse(builder);
  for (auto [dim, index] : llvm::enumerate(read.getIndices())) {
    if (staysBelow(index, type.getDimSize(dim)))
      continue;
    Value extent = outside.createOrFold<tensor::DimOp>(read.getTensor(), dim);
    // As an unsigned number, a negative index is beyond any extent.
    result =
        result | Expr(builder, builder.createOrFold<arith::CmpIOp>(
                                   arith::CmpIPredicate::uge, index, extent));
  }
  return result;
}

/// Follows a value that is undefined under a condition to the end of its body,
/// and returns the condition under which a yielded one is.
static Expr follow(ImplicitLocOpBuilder &builder, ArrayRef<Operation *> later,
                   Value value, Expr condition) {
  DenseMap<Value, Expr> undefined{{value, condition}};
  Expr never = getFalse(builder), result = never;
  auto get = [&](Value operand) { return undefined.lookup_or(operand, never); };
  for (Operation *op : later) {
    result = never;
    for (Value operand : op->getOperands())
      result = result | get(operand);
    if (matchPattern(result, m_Zero()))
      continue;
    if (auto choice = dyn_cast<arith::SelectOp>(op)) {
      result = get(choice.getCondition()) |
               select({builder, choice.getCondition()},
                      get(choice.getTrueValue()), get(choice.getFalseValue()));
    } else if (isa<arith::AndIOp, arith::OrIOp>(op) &&
               op->getResult(0).getType().isInteger(1)) {
      // One operand that is defined can decide these alone.
      for (Value operand : op->getOperands())
        result = result & (get(operand) | equal(Expr(builder, operand),
                                                int(isa<arith::AndIOp>(op))));
    }
    for (Value own : op->getResults())
      undefined[own] = result;
  }
  // The last op is the terminator.
  return result;
}

static void addAssertions(Block &body) {
  using namespace arith;
  auto ops = llvm::to_vector(llvm::make_pointer_range(body));
  for (auto [place, op] : llvm::enumerate(ops)) {
    // At the end, the exporter's own assertions come first, with their words.
    ImplicitLocOpBuilder builder(op->getLoc(), body.getTerminator());
    auto require = [&](Expr isUndefined, StringRef message) {
      isUndefined = follow(builder, ArrayRef(ops).drop_front(place + 1),
                           op->getResult(0), isUndefined);
      if (!matchPattern(isUndefined, m_Zero()))
        cf::AssertOp::create(builder, isUndefined ^ 1, message);
    };
    if (auto read = dyn_cast<tensor::ExtractOp>(op);
        read && read.getTensor().getParentBlock() != &body)
      require(isOutside(builder, read), kIndexOutside);
    else if (isa<DivSIOp, DivUIOp, RemSIOp, RemUIOp, CeilDivSIOp, CeilDivUIOp,
                 FloorDivSIOp>(op) &&
             op->getResult(0).getType().isIntOrIndex())
      require(equal(Expr(builder, op->getOperand(1)), 0),
              "an integer must not be divided by zero");
  }
  // Most conditions fold, and leave their operands behind.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

void attn::assertResultsAreDefined(func::FuncOp function) {
  function.walk([](Operation *op) {
    if (isa<linalg::GenericOp, linalg::MapOp, linalg::ReduceOp,
            tensor::GenerateOp, tensor::PadOp>(op))
      addAssertions(op->getRegion(0).front());
  });
}
