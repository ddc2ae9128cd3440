//===- Products.cpp - Products on tensor cores, by tcgen05 ----------------===//

#include "Products.h"

#include "Kernel/NVIDIA/InlinePtx.h"
#include "Signal.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::blackwell;

/// The instruction's descriptor.
static uint32_t describe(const Result &result, bool transposesLeft,
                         const SharedOperand &right) {
  constexpr uint32_t kSumsInF32 = 1 << 4;
  uint32_t format = right.element.isBF16();
  return kSumsInF32 | format << 7 | format << 10 | transposesLeft << 15 |
         right.isTransposed << 16 | result.columns / 8 << 17 |
         kLanes / 16 << 24;
}

/// Text that sets the register `name` to an operand's descriptor for a step. It
/// is that of wgmma with one more bit.
static std::string describe(StringRef name, StringRef low,
                            const SharedOperand &operand, size_t step) {
  constexpr uint32_t kVersion = 1 << 14;
  return llvm::formatv("add.u32 low, {0}, {1};\nmov.b32 high, {2};\n"
                       "mov.b64 {3}, {{low, high};\n",
                       low, operand.offsets[step], operand.high | kVersion,
                       name);
}

/// Only one of the left operands is there.
static void issue(Result result, const SharedOperand *sharedLeft,
                  const TensorOperand *tensorLeft, const SharedOperand &right) {
  std::string text = llvm::formatv(
      "{{\n.reg .pred elected, keeps;\n.reg .b32 low, high, form, at;\n"
      ".reg .b64 a, b;\nelect.sync _|elected, 0xffffffff;\n"
      "mov.b32 form, {0};\n",
      describe(result, sharedLeft && sharedLeft->isTransposed, right));
  for (size_t step : llvm::seq(right.offsets.size())) {
    text += sharedLeft ? describe("a", "$1", *sharedLeft, step)
                       : llvm::formatv("add.u32 at, $1, {0};\n",
                                       step * tensorLeft->getStepColumns())
                             .str();
    text += describe("b", "$2", right, step);
    text += llvm::formatv("setp.ne.b32 keeps, {0:d}, 0;\n@elected "
                          "tcgen05.mma.cta_group::1.kind::{1} "
                          "[$0], {2}, b, form, keeps;\n",
                          result.accumulates || step > 0,
                          getByteWidth(right.element) == 1 ? "f8f6f4" : "f16",
                          sharedLeft ? "a" : "[at]");
  }
  nvidia::emitPtx(right.low.getBuilder(), text + "}",
                  {result.address,
                   sharedLeft ? sharedLeft->low : tensorLeft->address,
                   right.low});
}

void blackwell::issueProduct(Result result, const SharedOperand &left,
                             const SharedOperand &right) {
  issue(result, &left, /*tensorLeft=*/nullptr, right);
}

void blackwell::issueProduct(Result result, TensorOperand left,
                             const SharedOperand &right) {
  issue(result, /*sharedLeft=*/nullptr, &left, right);
}

void blackwell::releaseAfterProducts(hopper::Channel &channel) {
  commitTo(channel.getQueue().getEmpty());
  channel.getQueue().advance();
}

void blackwell::atStageBefore(hopper::Channel &channel,
                              function_ref<void()> use) {
  hopper::StageQueue &queue = channel.getQueue();
  assert(queue.stages > 1 && "the helper holds two stages");
  Expr position = queue.getPosition().front();
  queue.retreat();
  use();
  queue.getPosition().front() = position;
}
