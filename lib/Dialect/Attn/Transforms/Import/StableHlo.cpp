//===- StableHlo.cpp - What StableHLO's lowering to linalg leaves ---------===//

#include "Foreign.h"

#include "Subscripts.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;
using llvm::createStringError;

static int64_t getRank(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getRank();
}

static bool areDimsOf(ArrayRef<int64_t> dims, int64_t rank) {
  return llvm::all_of(dims, [&](int64_t dim) {
    return 0 <= dim && dim < rank && llvm::count(dims, dim) == 1;
  });
}

/// The numbers after `name =` in an attribute. A field that is 0 or empty is
/// not printed.
static SmallVector<int64_t> readField(Attribute attribute, StringRef name) {
  std::string text = printAttribute(attribute);
  StringRef rest = StringRef(text).split((name + " = ").str()).second;
  rest.consume_front("[");
  SmallVector<int64_t> numbers;
  for (int64_t number; !rest.consumeInteger(10, number);
       rest.consume_front(", "))
    numbers.push_back(number);
  return numbers;
}

/// Looks through the casts between unsigned and signless elements.
static Value skipCasts(Value tensor) {
  while (auto cast = tensor.getDefiningOp<UnrealizedConversionCastOp>())
    tensor = cast.getOperand(0);
  return tensor;
}

namespace {
/// A scalar op, as the lowering leaves it: alone in a generic on tensors
/// without dimensions.
struct ScalarOp {
  static std::optional<ScalarOp> of(Value tensor);

  Operation *op;
  /// The tensors or constants that it takes.
  SmallVector<Value, 2> operands;
};
} // namespace

std::optional<ScalarOp> ScalarOp::of(Value tensor) {
  auto generic = skipCasts(tensor).getDefiningOp<linalg::GenericOp>();
  if (!generic || generic.getNumLoops() != 0 || generic.getNumResults() != 1)
    return std::nullopt;
  ScalarOp scalar{generic.getBody()->back().getOperand(0).getDefiningOp(), {}};
  if (!scalar.op || scalar.op->getNumOperands() != 2)
    return std::nullopt;
  for (Value operand : scalar.op->getOperands()) {
    if (auto input = dyn_cast<BlockArgument>(operand);
        input && input.getOwner() == generic.getBody())
      operand = generic.getMatchingOpOperand(input)->get();
    scalar.operands.push_back(skipCasts(operand));
  }
  return scalar;
}

/// The one block of a region, or null unless it takes and returns so many
/// values.
static Block *getBody(Operation *op, unsigned region, size_t arguments,
                      size_t results) {
  if (op->getNumRegions() <= region || !op->getRegion(region).hasOneBlock())
    return nullptr;
  Block &body = op->getRegion(region).front();
  return body.getNumArguments() == arguments && !body.empty() &&
                 body.back().getNumOperands() == results
             ? &body
             : nullptr;
}

static std::optional<int64_t> getInteger(Value value) {
  APInt number;
  return matchPattern(value, m_ConstantInt(&number)) ? number.trySExtValue()
                                                     : std::nullopt;
}

static Translation translateWhile(ImplicitLocOpBuilder &builder,
                                  Operation *op) {
  size_t count = op->getNumOperands();
  Block *test = getBody(op, 0, count, 1), *body = getBody(op, 1, count, count);
  auto refuse = [] {
    return createStringError(
        "must count up to a constant, as lax.scan does and lax.fori_loop with "
        "static bounds");
  };
  std::optional<ScalarOp> comparison =
      test && body && op->getNumResults() == count
          ? ScalarOp::of(test->back().getOperand(0))
          : std::nullopt;
  auto compare = comparison ? dyn_cast<arith::CmpIOp>(comparison->op) : nullptr;
  if (!compare || compare.getPredicate() != arith::CmpIPredicate::slt)
    return refuse();
  Operation *yield = &body->back();
  auto isInvariant = [&](size_t at) {
    return yield->getOperand(at) == body->getArgument(at);
  };
  for (size_t at : llvm::make_filter_range(llvm::seq(count), isInvariant))
    llvm::replace(comparison->operands, Value(test->getArgument(at)),
                  op->getOperand(at));
  size_t counter = llvm::find(test->getArguments(), comparison->operands[0]) -
                   test->args_begin();
  std::optional<ScalarOp> sum =
      counter < count ? ScalarOp::of(yield->getOperand(counter)) : std::nullopt;
  if (!sum || !isa<arith::AddIOp>(sum->op) ||
      sum->operands[0] != body->getArgument(counter))
    return refuse();
  std::optional<int64_t> first = getInteger(op->getOperand(counter)),
                         end = getInteger(comparison->operands[1]),
                         step = getInteger(sum->operands[1]);
  if (!first || !end || step.value_or(0) <= 0)
    return refuse();

  // What the loop only hands on, such as stacked weights, is never copied.
  auto carried = llvm::filter_to_vector(llvm::seq(count), [&](size_t at) {
    return at != counter && !isInvariant(at);
  });
  auto pick = [&](ValueRange all) {
    return llvm::map_to_vector(carried, [&](size_t at) { return all[at]; });
  };
  auto createIndex = [&](int64_t number) -> Value {
    return arith::ConstantIndexOp::create(builder, number);
  };
  auto gather = [&](Value index, ValueRange changed) {
    SmallVector<Value> all(op->getOperands());
    for (auto [at, value] : llvm::zip_equal(carried, changed))
      all[at] = value;
    Type type = all[counter].getType();
    all[counter] = tensor::FromElementsOp::create(
        builder, type,
        Value(Expr(builder, index).to(getElementTypeOrSelf(type))));
    return all;
  };
  Value lower = createIndex(*first), upper = createIndex(*end);
  auto loop = scf::ForOp::create(
      builder, lower, upper, createIndex(*step), pick(op->getOperands()),
      [](OpBuilder &, Location, Value, ValueRange) {});
  builder.setInsertionPointToEnd(loop.getBody());
  IRRewriter(builder.getContext())
      .mergeBlocks(body, loop.getBody(),
                   gather(loop.getInductionVar(), loop.getRegionIterArgs()));
  scf::YieldOp::create(builder, pick(yield->getOperands()));
  yield->erase();
  builder.setInsertionPointAfter(loop);
  int64_t turns = divideUp(std::max<int64_t>(*end - *first, 0), *step);
  return gather(createIndex(*first + turns * *step), loop.getResults());
}

static std::optional<arith::AtomicRMWKind> readKind(Block *body) {
  if (!body)
    return std::nullopt;
  Value result = body->back().getOperand(0);
  if (result == body->getArgument(1))
    return arith::AtomicRMWKind::assign;
  std::optional<ScalarOp> fold = ScalarOp::of(result);
  if (!fold || !areArgumentsOf(*body, fold->operands))
    return std::nullopt;
  return getFoldKind(fold->op);
}

static Translation translateScatter(ImplicitLocOpBuilder &builder,
                                    Operation *op) {
  std::optional<arith::AtomicRMWKind> kind = readKind(getBody(op, 0, 2, 1));
  if (!kind || op->getNumOperands() != 3 || op->getNumResults() != 1)
    return createStringError("must set, add, multiply, or take a maximum or a "
                             "minimum, in one tensor");
  auto read = [&](StringRef name) {
    return readField(op->getAttr("scatter_dimension_numbers"), name);
  };
  Value destination = op->getOperand(0), starts = op->getOperand(1),
        updates = op->getOperand(2);
  SmallVector<int64_t> windows = read("update_window_dims"),
                       batches = read("input_batching_dims"),
                       startBatches = read("scatter_indices_batching_dims"),
                       started = read("scatter_dims_to_operand_dims"),
                       pointlike = read("inserted_window_dims");
  pointlike.append(batches);
  int64_t vectorDim = llvm::sum_of(read("index_vector_dim"));
  bool hasVector = vectorDim < getRank(starts);

  // The updates' other dimensions are those of the starts, in their order.
  SmallVector<int64_t, 5> loops;
  for (int64_t dim : llvm::seq(getRank(updates)))
    if (!llvm::is_contained(windows, dim))
      loops.push_back(dim);
  int64_t rank = getRank(destination);
  Type index = getElementTypeOrSelf(starts);
  if (vectorDim < 0 || std::ssize(loops) + hasVector != getRank(starts) ||
      !areDimsOf(windows, getRank(updates)) || !areDimsOf(started, rank) ||
      !areDimsOf(pointlike, rank) ||
      !areDimsOf(startBatches, getRank(starts)) ||
      batches.size() != startBatches.size() ||
      std::ssize(windows) + std::ssize(pointlike) != rank)
    return createStringError("has dimensions that do not fit together");
  if (index.isUnsignedInteger() && index.getIntOrFloatBitWidth() < 32)
    return createStringError("needs indices that are signed or have 32 bits");
  if (hasVector)
    loops.insert(loops.begin() + vectorDim, Indexed::kFirst);

  SmallVector<Subscript> subscripts(rank);
  const int64_t *window = windows.begin();
  for (int64_t dim : llvm::seq(rank))
    if (!llvm::is_contained(pointlike, dim))
      subscripts[dim].window = *window++;
  for (auto [dim, ofStarts] : llvm::zip_equal(batches, startBatches))
    subscripts[dim].window = loops[ofStarts];
  for (auto [place, dim] : llvm::enumerate(started))
    subscripts[dim].start = {
        hasVector ? takeIndex(builder, starts, vectorDim, place) : starts,
        loops};
  return SmallVector<Value>{createScatter(builder, *kind, destination, updates,
                                          subscripts, /*dropsOutside=*/true)};
}

/// An `algorithm` is the least accuracy that is asked for. Ours is that of the
/// operands, with sums in f32 or f64.
static Translation translateProduct(ImplicitLocOpBuilder &builder,
                                    Operation *op) {
  if (op->getNumOperands() != 2 || op->getNumResults() != 1 ||
      !cast<ShapedType>(op->getResultTypes()[0]).hasStaticShape() ||
      !llvm::all_of(llvm::concat<Value>(op->getOperands(), op->getResults()),
                    [](Value tensor) {
                      return isSupportedReal(getElementTypeOrSelf(tensor));
                    }))
    return createStringError("must multiply floats of static shapes");
  auto type = cast<RankedTensorType>(op->getResultTypes()[0]);
  Type element = getElementTypeOrSelf(op->getOperand(0)),
       wide = getScoreType(type.getElementType());
  if (element != getElementTypeOrSelf(op->getOperand(1)) ||
      !roundsTo(wide, element))
    element = wide;

  SmallVector<Indexed, 2> factors;
  int64_t nextFree = 0;
  for (auto [operand, side] :
       llvm::zip_equal(op->getOperands(), ArrayRef<StringRef>{"lhs", "rhs"})) {
    auto read = [&, side = side](StringRef name) {
      return readField(op->getAttr("dot_dimension_numbers"),
                       (side + name).str());
    };
    SmallVector<int64_t> batch = read("_batching_dimensions"),
                         depth = read("_contracting_dimensions");
    nextFree = std::max<int64_t>(nextFree, batch.size());
    Indexed &factor = factors.emplace_back(
        Indexed{convertElements(builder, operand, element), {}});
    for (int64_t dim : llvm::seq(getRank(operand)))
      factor.loops.push_back(llvm::is_contained(batch, dim)
                                 ? llvm::find(batch, dim) - batch.begin()
                             : llvm::is_contained(depth, dim)
                                 ? type.getRank() +
                                       (llvm::find(depth, dim) - depth.begin())
                                 : nextFree++);
  }
  Value zeros = createFilled(
      builder, tensor::EmptyOp::create(builder, type.getShape(), wide), 0);
  Value sums =
      createGeneric(builder, factors, inOrder(zeros), [&](ArrayRef<Expr> x) {
        Expr left = x[0].to(wide), right = x[1].to(wide);
        return x[2] + left * right;
      });
  return SmallVector<Value>{
      convertElements(builder, sums, type.getElementType())};
}

static Translation translateComposite(ImplicitLocOpBuilder &builder,
                                      Operation *op) {
  auto callee = op->getAttrOfType<FlatSymbolRefAttr>("decomposition");
  if (!callee)
    return createStringError("needs a decomposition");
  return SmallVector<Value>(func::CallOp::create(builder, callee,
                                                 op->getResultTypes(),
                                                 op->getOperands())
                                .getResults());
}

/// A copy keeps what is computed again for the backward pass from being merged
/// with the forward pass, and is then fused into its users.
static Translation translateBarrier(ImplicitLocOpBuilder &builder,
                                    Operation *op) {
  if (op->getOperandTypes() != op->getResultTypes())
    return createStringError("must give what it takes");
  return llvm::map_to_vector(op->getOperands(), [&](Value tensor) {
    return createGeneric(
        builder, inOrder(tensor),
        inOrder(createEmptyLike(builder, tensor, getElementTypeOrSelf(tensor))),
        [](ArrayRef<Expr> x) { return x[0]; });
  });
}

Translation attn::translateStableHloOp(ImplicitLocOpBuilder &builder,
                                       Operation *op) {
  auto *translate =
      StringSwitch<decltype(&translateWhile)>(op->getName().getStringRef())
          .Case("stablehlo.composite", translateComposite)
          .Case("stablehlo.dot_general", translateProduct)
          .Case("stablehlo.optimization_barrier", translateBarrier)
          .Case("stablehlo.scatter", translateScatter)
          .Case("stablehlo.while", translateWhile)
          .Default(nullptr);
  if (auto target = op->getAttrOfType<StringAttr>("call_target_name"))
    return createStringError("calls '" + target.strref() +
                             "', which only XLA has");
  if (!translate)
    return createStringError(explainRefusal(op->getName().getStringRef()));
  if (!llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
    return createStringError("must take and give ranked tensors");
  return translate(builder, op);
}
