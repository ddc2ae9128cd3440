//===- Products.cpp - The products that BLAS takes, and their types -------===//

#include "Products.h"

#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

std::optional<Contraction> attn::getProduct(linalg::LinalgOp op) {
  std::optional<Contraction> loops = Contraction::of(op);
  if (loops && loops->rows.empty() && loops->columns.empty())
    return std::nullopt;
  return loops;
}

/// Whether `op` only converts the elements of its input, by a `Cast`.
template <typename Cast>
static bool isConversion(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  auto conversion = dyn_cast<Cast>(body.front());
  return conversion && op.getNumDpsInputs() == 1 && op.getNumDpsInits() == 1 &&
         op.isAllParallelLoops() && isa<ShapedType>(op->getOperandTypes()[0]) &&
         op.hasOnlyProjectedPermutations() &&
         conversion.getIn() == body.getArgument(0) &&
         conversion->getNextNode() == body.getTerminator() &&
         body.getTerminator()->getOperand(0) == conversion;
}

/// The element type that `tensor` was widened from, before any views and
/// transposes. Null if there is none.
static Type findNarrowType(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  auto generic = dyn_cast_if_present<linalg::GenericOp>(op);
  if (generic && isConversion<arith::ExtFOp>(generic))
    return getElementTypeOrSelf(op->getOperand(0));
  if ((generic && isCopy(generic)) ||
      isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                      tensor::ExpandShapeOp, tensor::ExtractSliceOp>(op))
    return findNarrowType(op->getOperand(0));
  return nullptr;
}

static Value createEmpty(ImplicitLocOpBuilder &builder, Value model,
                         Type element) {
  return tensor::EmptyOp::create(
      builder, tensor::getMixedSizes(builder, builder.getLoc(), model),
      element);
}

static Value createZeros(ImplicitLocOpBuilder &builder, Value model,
                         Type element) {
  int64_t rank = cast<ShapedType>(model.getType()).getRank();
  Expr zero = Expr::real(builder, element, 0);
  return createGeneric(builder, {},
                       {createEmpty(builder, model, element),
                        llvm::to_vector<5>(llvm::seq(rank))},
                       [&](ArrayRef<Expr>) { return zero; });
}

/// An op with the loops of `op`, on other operands.
static Value rebuild(ImplicitLocOpBuilder &builder, linalg::GenericOp op,
                     ValueRange inputs, Value init,
                     function_ref<Value(ValueRange)> body) {
  auto fill = [&](OpBuilder &, Location, ValueRange elements) {
    linalg::YieldOp::create(builder, body(elements));
  };
  return linalg::GenericOp::create(builder, init.getType(), inputs, init,
                                   op.getIndexingMapsArray(),
                                   op.getIteratorTypesArray(), fill)
      .getResult(0);
}

/// Repeats on narrow elements what `findNarrowType` has looked through.
static Value takeNarrow(ImplicitLocOpBuilder &builder, Value tensor,
                        Type narrow) {
  if (getElementTypeOrSelf(tensor) == narrow)
    return tensor;
  Operation *op = tensor.getDefiningOp();
  Value source = takeNarrow(builder, op->getOperand(0), narrow);
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return rebuild(builder, generic, source,
                   createEmpty(builder, generic.getOutputs().front(), narrow),
                   [](ValueRange elements) { return elements.front(); });
  Operation *view = builder.clone(*op);
  view->setOperand(0, source);
  view->getResult(0).setType(cast<ShapedType>(tensor.getType()).clone(narrow));
  return view->getResult(0);
}

/// The only user of a product, if it just rounds it to `narrow`.
static linalg::GenericOp findRounding(linalg::GenericOp product, Type narrow) {
  if (!product->hasOneUse() || !isZeros(product.getOutputs().front()))
    return nullptr;
  auto user = dyn_cast<linalg::GenericOp>(*product->user_begin());
  if (!user || !isConversion<arith::TruncFOp>(user) ||
      getElementTypeOrSelf(user.getResult(0)) != narrow ||
      cast<arith::TruncFOp>(user.getBlock()->front()).getRoundingmode())
    return nullptr;
  return user;
}

/// Gives a product the 16-bit tensors that both operands were widened from, and
/// the 16-bit result that it is only rounded to. BLAS multiplies those exactly,
/// adds in f32 and rounds once, so no rounding comes or goes.
static void narrowProduct(linalg::GenericOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<Value> inputs = op.getInputs();
  Value init = op.getOutputs().front();
  Type given = getElementTypeOrSelf(inputs[0]), narrow = given;
  if (Type left = findNarrowType(inputs[0]);
      left && left == findNarrowType(inputs[1]))
    narrow = left;
  if (!roundsTo(getElementTypeOrSelf(init), narrow))
    return;
  linalg::GenericOp rounding = findRounding(op, narrow);
  if (!rounding && narrow == given)
    return;

  for (Value &input : inputs)
    input = takeNarrow(builder, input, narrow);
  if (rounding)
    init = createZeros(builder, init, narrow);
  Value result = rebuild(builder, op, inputs, init, [&](ValueRange elements) {
    Expr sum(builder, elements[2]);
    return sum + Expr(builder, elements[0]).to(sum.getType()) *
                     Expr(builder, elements[1]).to(sum.getType());
  });
  if (rounding) {
    // What is left of it is a copy, which fusion removes or makes a view.
    builder.setInsertionPoint(rounding);
    rounding.getResult(0).replaceAllUsesWith(
        rebuild(builder, rounding, result, rounding.getOutputs().front(),
                [](ValueRange elements) { return elements.front(); }));
    rounding.erase();
  } else {
    op.getResult(0).replaceAllUsesWith(result);
  }
  op.erase();
}

/// Adds a bias after the product that starts from it. It then joins the next
/// kernel, where it took one of its own to be broadcast. A 16-bit product would
/// be rounded twice.
static void postponeBias(linalg::GenericOp op) {
  Value bias = op.getOutputs().front();
  auto copy = bias.getDefiningOp<linalg::GenericOp>();
  Type element = getElementTypeOrSelf(bias);
  if (!copy || !isCopy(copy) || isZeros(bias) || isNarrowReal(element) ||
      copy.getIndexingMapsArray().front().isPermutation())
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value empty = createEmpty(builder, bias, element);
  op.getDpsInitOperand(0)->set(createZeros(builder, bias, element));
  builder.setInsertionPointAfter(op);
  auto loops =
      llvm::to_vector<5>(llvm::seq(op.getRank(op.getDpsInitOperand(0))));
  Value product = op.getResult(0);
  Value sum =
      createGeneric(builder, {{product, loops}, {bias, loops}}, {empty, loops},
                    [](ArrayRef<Expr> terms) { return terms[0] + terms[1]; });
  product.replaceAllUsesExcept(sum, sum.getDefiningOp());
}

void attn::prepareProducts(func::FuncOp function) {
  SmallVector<linalg::GenericOp> products;
  function.walk([&](linalg::GenericOp op) {
    if (op.hasPureTensorSemantics() && getProduct(op))
      products.push_back(op);
  });
  for (linalg::GenericOp op : products) {
    postponeBias(op);
    narrowProduct(op);
  }
}
