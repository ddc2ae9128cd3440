//===- Families.cpp - The instruction set ---------------------------------===//

#include "Instructions/Families.h"

#include "Instructions/Lanewise.h"

#include <cfenv>

namespace attn::sim {

void decodeOperation(Decoder &decoder) {
  for (auto decode :
       {decodeAsyncCopy,  decodeAtomic,        decodeBarrier,
        decodeBitwise,    decodeBulkCopy,      decodeComparison,
        decodeControl,    decodeConversion,    decodeFence,
        decodeFloat,      decodeInteger,       decodeLoadStore,
        decodeMatrixMove, decodeMBarrier,      decodeMma,
        decodeMmaTf32,    decodeMove,          decodeRegisterLimit,
        decodeTensorMove, decodeTensorProduct, decodeWarpExchange,
        decodeWgmma})
    if (decode(decoder))
      return decoder.finish();
  decoder.refuse();
}

void takeMemoryHints(Decoder &decoder) {
  decoder.takeAny(
      {"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
  decoder.takeAny({"cta", "gpu", "gl", "sys"});
  decoder.takeAny({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.takeAny({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
                   "L1::evict_last", "L1::no_allocate"});
  decoder.takeAny({"L2::64B", "L2::128B", "L2::256B"});
}

void applyRounding(Decoder &decoder, std::string_view mode) {
  if (mode.empty() || mode[1] == 'n')
    return;
  int direction = mode[1] == 'z'   ? FE_TOWARDZERO
                  : mode[1] == 'm' ? FE_DOWNWARD
                                   : FE_UPWARD;
  decoder.emit([=](Warp &, LaneMask) { std::fesetround(direction); });
  decoder.emitAfter([](Warp &, LaneMask) { std::fesetround(FE_TONEAREST); });
}

void takeSaturation(Decoder &decoder, Type type) {
  if (type != types::f32 || !decoder.take("sat"))
    return;
  Slot result = decoder.bindResult(0, type);
  decoder.emitAfter(
      makeLanewise([](float x) { return x > 0 ? std::min(x, 1.0f) : 0.0f; },
                   result, result));
}

Action makeLogic(std::string_view name, Slot result, Slot left, Slot right) {
  if (name == "and")
    return makeMaskwise(std::bit_and<LaneMask>(), result, left, right);
  if (name == "or")
    return makeMaskwise(std::bit_or<LaneMask>(), result, left, right);
  return makeMaskwise(std::bit_xor<LaneMask>(), result, left, right);
}

} // namespace attn::sim
