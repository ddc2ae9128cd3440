//===- Families.h - The instruction set -------------------------*- C++ -*-===//
//
// Each family is one file. Its function returns false, having changed nothing,
// for an operation that is not its own.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_INSTRUCTIONS_FAMILIES_H
#define ATTN_SIM_INSTRUCTIONS_FAMILIES_H

#include "PTX/Decoder.h"

namespace attn::sim {

bool decodeAsyncCopy(Decoder &decoder);
bool decodeAtomic(Decoder &decoder);
bool decodeBarrier(Decoder &decoder);
bool decodeBitwise(Decoder &decoder);
bool decodeBulkCopy(Decoder &decoder);
bool decodeComparison(Decoder &decoder);
bool decodeControl(Decoder &decoder);
bool decodeConversion(Decoder &decoder);
bool decodeFence(Decoder &decoder);
bool decodeFloat(Decoder &decoder);
bool decodeInteger(Decoder &decoder);
bool decodeLoadStore(Decoder &decoder);
bool decodeMatrixMove(Decoder &decoder);
bool decodeMBarrier(Decoder &decoder);
bool decodeMma(Decoder &decoder);
bool decodeMmaTf32(Decoder &decoder);
bool decodeMove(Decoder &decoder);
bool decodeRegisterLimit(Decoder &decoder);
bool decodeTensorMove(Decoder &decoder);
bool decodeTensorProduct(Decoder &decoder);
bool decodeWarpExchange(Decoder &decoder);
bool decodeWgmma(Decoder &decoder);

/// Throws a Fault if no family knows the operation in full.
void decodeOperation(Decoder &decoder);

// Modifiers that several families share.

/// Takes what only says how an access is cached or ordered. Every access here
/// is visible at once.
void takeMemoryHints(Decoder &decoder);

/// Makes the actions that are emitted next round as `mode` says: rn, rz, rm or
/// rp, with or without an i, or nothing.
void applyRounding(Decoder &decoder, std::string_view mode);

Address bindTensorAddress(Decoder &decoder, size_t index);

/// Takes `.sat`, and then clamps the f32 in the first operand to [0, 1].
void takeSaturation(Decoder &decoder, Type type);

/// Combines two predicates by `name`, which is and, or or xor.
Action makeLogic(std::string_view name, Slot result, Slot left, Slot right);

} // namespace attn::sim

#endif // ATTN_SIM_INSTRUCTIONS_FAMILIES_H
