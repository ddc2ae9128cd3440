//===- BFloat16.cpp - bf16 on processors that lack it ---------------------===//

#include "attn/Conversion/ToLLVM/BFloat16.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

static constexpr uint32_t kQuietNaN = 0x7fc00000;

static bool holdsBFloat16(const Value *value) {
  return value->getType()->getScalarType()->isBFloatTy();
}

static void moveAsBits(Instruction &move) {
  IRBuilder<> builder(&move);
  auto getBitsType = [&](const Value *value) {
    return value->getType()->getWithNewType(builder.getInt16Ty());
  };
  for (Use &operand : move.operands()) {
    if (!holdsBFloat16(operand))
      continue;
    auto *phi = dyn_cast<PHINode>(&move);
    if (phi)
      builder.SetInsertPoint(phi->getIncomingBlock(operand)->getTerminator());
    operand = builder.CreateBitCast(operand, getBitsType(operand));
  }
  if (!holdsBFloat16(&move))
    return;
  // Uses can only be replaced while the types agree.
  auto *real = new BitCastInst(PoisonValue::get(move.getType()), move.getType(),
                               "", *move.getInsertionPointAfterDef());
  move.replaceAllUsesWith(real);
  move.mutateType(getBitsType(&move));
  real->setOperand(0, &move);
}

void mlir::attn::moveBFloat16AsBits(Module &module) {
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (isa<LoadInst, StoreInst, PHINode, SelectInst, ShuffleVectorInst,
              InsertElementInst, ExtractElementInst>(instruction))
        moveAsBits(instruction);
}

/// Returns the bits of an f32. Its last bit says whether any were lost, so
/// rounding it gives what rounding the f64 would.
static Value *truncateToOdd(IRBuilder<> &builder, Value *wide) {
  Type *word = builder.getInt32Ty();
  Value *size = builder.CreateUnaryIntrinsic(Intrinsic::fabs, wide);
  Value *nearest = builder.CreateFPTrunc(wide, builder.getFloatTy());
  Value *nearestSize = builder.CreateFPExt(
      builder.CreateUnaryIntrinsic(Intrinsic::fabs, nearest), wide->getType());
  Value *hasGrown =
      builder.CreateZExt(builder.CreateFCmpOGT(nearestSize, size), word);
  Value *isInexact =
      builder.CreateZExt(builder.CreateFCmpONE(nearestSize, size), word);
  return builder.CreateOr(
      builder.CreateSub(builder.CreateBitCast(nearest, word), hasGrown),
      isInexact);
}

static void defineRounding(Module &module, StringRef name, Type *wide) {
  IRBuilder<> builder(module.getContext());
  Type *narrow = builder.getBFloatTy();
  Function *function =
      Function::Create(FunctionType::get(narrow, wide, /*isVarArg=*/false),
                       GlobalValue::ExternalLinkage, name, module);
  function->setVisibility(GlobalValue::HiddenVisibility);
  builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", function));

  Value *real = function->getArg(0);
  Value *bits = wide->isDoubleTy()
                    ? truncateToOdd(builder, real)
                    : builder.CreateBitCast(real, builder.getInt32Ty());
  Value *isOdd = builder.CreateAnd(builder.CreateLShr(bits, 16), 1);
  Value *toNearestEven = builder.CreateAdd(
      bits, builder.CreateAdd(isOdd, builder.getInt32(0x7fff)));
  Value *rounded =
      builder.CreateSelect(builder.CreateFCmpORD(real, real), toNearestEven,
                           builder.getInt32(kQuietNaN));
  Value *upperHalf = builder.CreateTrunc(builder.CreateLShr(rounded, 16),
                                         builder.getInt16Ty());
  builder.CreateRet(builder.CreateBitCast(upperHalf, narrow));
}

void mlir::attn::defineBFloat16Rounding(Module &module) {
  defineRounding(module, "__truncsfbf2",
                 llvm::Type::getFloatTy(module.getContext()));
  defineRounding(module, "__truncdfbf2",
                 llvm::Type::getDoubleTy(module.getContext()));
}
