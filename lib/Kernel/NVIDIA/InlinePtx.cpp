//===- InlinePtx.cpp - Instructions that NVVM has no fit op for -----------===//

#include "InlinePtx.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

static std::string getRegisterClass(Type type) {
  if (type.isF32())
    return "f";
  return type.isInteger(32) ? "r" : "l";
}

std::string InlinePtx::write(Expr &variable, Type type) {
  assert(inputs.empty() && "outputs come first");
  outputs.push_back(&variable);
  outputTypes.push_back(type);
  constraints.push_back("=" + getRegisterClass(type));
  return "$" + std::to_string(constraints.size() - 1);
}

std::string InlinePtx::update(Expr &variable) {
  oldValues.push_back(variable);
  ties.push_back(std::to_string(outputs.size()));
  return write(variable, variable.getType());
}

std::string InlinePtx::read(Expr value) {
  auto pointer = dyn_cast<LLVM::LLVMPointerType>(value.getType());
  if (pointer && pointer.getAddressSpace() == NVVM::NVVMMemorySpace::Shared)
    value = getSharedAddress(value);
  inputs.push_back(value);
  constraints.push_back(getRegisterClass(value.getType()));
  return "$" + std::to_string(constraints.size() - 1);
}

void InlinePtx::emit(const Twine &text) {
  inputs.append(oldValues);
  constraints.append(ties);
  if (ordersMemory)
    constraints.push_back("~{memory}");
  SmallVector<Type> results(outputTypes);
  if (outputs.size() > 1)
    results = {
        LLVM::LLVMStructType::getLiteral(builder.getContext(), outputTypes)};
  Value result =
      LLVM::InlineAsmOp::create(
          builder, results, inputs, text.str(), llvm::join(constraints, ","),
          /*has_side_effects=*/true, /*is_align_stack=*/false,
          LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
          /*operand_attrs=*/nullptr)
          .getRes();
  for (auto [index, variable] : llvm::enumerate(outputs))
    *variable = {builder, outputs.size() == 1 ? result
                                              : LLVM::ExtractValueOp::create(
                                                    builder, result, index)};
}

void nvidia::emitPtx(ImplicitLocOpBuilder &builder, const Twine &text,
                     ArrayRef<Expr> inputs) {
  InlinePtx ptx(builder);
  for (Expr input : inputs)
    ptx.read(input);
  ptx.orderMemory();
  ptx.emit(text);
}

void nvidia::pin(MutableArrayRef<Expr> variables) {
  InlinePtx ptx(variables.front().getBuilder());
  for (Expr &variable : variables)
    ptx.update(variable);
  ptx.emit("");
}

Expr nvidia::getSharedAddress(Expr pointer) {
  ImplicitLocOpBuilder &builder = pointer.getBuilder();
  return {builder, LLVM::PtrToIntOp::create(builder, builder.getI32Type(),
                                            Value(pointer))};
}
