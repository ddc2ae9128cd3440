//===- LowerRing.cpp - A ring on the toy's own runtime --------------------===//
//
// A ring is made of attn.start and attn.wait. They become calls of a runtime
// that the toy compiler would supply, with one pair of functions for each type:
//
//   index toy_rank()
//   i64 toy_open(to, from, dim, count)    Returns a ticket.
//   toy_post_f32(ticket, tensor)          Sends it, and expects one like it
//                                         with `count` entries along `dim`.
//   tensor toy_collect_f32(ticket)        Waits for the next that is expected.
//
//===----------------------------------------------------------------------===//

#include "LowerRing.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

/// Calls a function of the runtime, and declares it on its first use.
static ResultRange callRuntime(OpBuilder &builder, Operation *user,
                               const Twine &name, ValueRange arguments,
                               TypeRange results = {}) {
  auto module = user->getParentOfType<ModuleOp>();
  auto callee = module.lookupSymbol<func::FuncOp>(name.str());
  if (!callee) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(module.getBody());
    callee = func::FuncOp::create(builder, user->getLoc(), name.str(),
                                  builder.getFunctionType(arguments, results));
    callee.setPrivate();
  }
  return func::CallOp::create(builder, user->getLoc(), callee, arguments)
      .getResults();
}

static Type eraseShape(Type tensor) {
  return UnrankedTensorType::get(getElementTypeOrSelf(tensor));
}

static std::string nameElement(Type tensor) {
  std::string name;
  llvm::raw_string_ostream(name) << getElementTypeOrSelf(tensor);
  return name;
}

namespace {
struct LowerRank : OpConversionPattern<attn::RankOp> {
  using Base::Base;
  LogicalResult
  matchAndRewrite(attn::RankOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOp(op,
                       callRuntime(rewriter, op, "toy_rank", {}, op.getType()));
    return success();
  }
};

struct LowerStart : OpConversionPattern<attn::StartOp> {
  using Base::Base;
  LogicalResult
  matchAndRewrite(attn::StartOp op, OpAdaptor operands,
                  ConversionPatternRewriter &rewriter) const override {
    Value dim =
        arith::ConstantIndexOp::create(rewriter, op.getLoc(), op.getDim());
    Value ticket = callRuntime(rewriter, op, "toy_open",
                               {operands.getTo(), operands.getFrom(), dim,
                                operands.getCount()},
                               rewriter.getI64Type())
                       .front();
    for (Value source : operands.getSources()) {
      Value any = tensor::CastOp::create(rewriter, op.getLoc(),
                                         eraseShape(source.getType()), source);
      callRuntime(rewriter, op, "toy_post_" + nameElement(source.getType()),
                  {ticket, any});
    }
    rewriter.replaceOp(op, ticket);
    return success();
  }
};

struct LowerWait : OpConversionPattern<attn::WaitOp> {
  using Base::Base;
  LogicalResult
  matchAndRewrite(attn::WaitOp op, OpAdaptor operands,
                  ConversionPatternRewriter &rewriter) const override {
    SmallVector<Value> received;
    for (Type type : op.getResultTypes()) {
      Value any = callRuntime(rewriter, op, "toy_collect_" + nameElement(type),
                              operands.getTransfer(), eraseShape(type))
                      .front();
      received.push_back(
          tensor::CastOp::create(rewriter, op.getLoc(), type, any));
    }
    rewriter.replaceOp(op, received);
    return success();
  }
};

struct LowerRingPass : PassWrapper<LowerRingPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerRingPass)

  void runOnOperation() override {
    MLIRContext *context = &getContext();
    TypeConverter types;
    types.addConversion([](Type type) -> Type {
      return isa<attn::TransferType>(type)
                 ? IntegerType::get(type.getContext(), 64)
                 : type;
    });
    ConversionTarget target(*context);
    target.addLegalDialect<arith::ArithDialect, func::FuncDialect,
                           tensor::TensorDialect>();
    // The toy has no other collectives, so a program that needs one is an
    // error.
    target.addIllegalOp<attn::RankOp, attn::StartOp, attn::WaitOp,
                        attn::AllGatherOp, attn::AllToAllOp, attn::AllReduceOp,
                        attn::ReduceScatterOp, attn::ExchangeOp>();
    RewritePatternSet patterns(context);
    patterns.add<LowerRank, LowerStart, LowerWait>(types, context);
    // A ring's loop carries the transfer of its next step.
    scf::populateSCFStructuralTypeConversionsAndLegality(types, patterns,
                                                         target);
    if (failed(applyPartialConversion(getOperation(), target,
                                      std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace

std::unique_ptr<Pass> toy::createLowerRingPass() {
  return std::make_unique<LowerRingPass>();
}
