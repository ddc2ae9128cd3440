//===- Decoder.h - What an instruction family works with --------*- C++ -*-===//
//
// A family takes the modifiers that it understands, binds operands to slots and
// emits actions. A modifier or operand that is left over is an error, so
// nothing is ever ignored.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_PTX_DECODER_H
#define ATTN_SIM_PTX_DECODER_H

#include "Machine/MemoryAccess.h"
#include "PTX/KernelBuilder.h"

#include <algorithm>
#include <span>

namespace attn::sim {

class Decoder {
public:
  Decoder(KernelBuilder &builder, const Operation &operation);

  /// The opcode without modifiers.
  std::string_view getName() const { return name; }
  bool isAnyOf(std::initializer_list<std::string_view> names) const {
    return std::ranges::count(names, name);
  }

  bool has(std::string_view modifier) const {
    return std::ranges::count(modifiers, modifier);
  }
  bool take(std::string_view modifier);
  /// Takes the first of the choices that is present, and returns it or "".
  std::string_view takeAny(std::initializer_list<std::string_view> choices);
  void require(std::initializer_list<std::string_view> modifiers);
  std::optional<Type> peekType() const;
  Type takeType();
  /// Returns Generic if none is named.
  Space takeSpace();
  /// Returns 1 for a scalar.
  unsigned takeVectorSize();
  /// Takes `.ftz` and applies it to the f32 operands that are bound afterwards.
  void takeFlushToZero();
  void requireTarget(unsigned capability) const;
  /// For what later chips need not have.
  void requireAnyTarget(std::initializer_list<std::string_view> names) const;
  /// Takes ten times the PTX version.
  void requireVersion(unsigned version) const;

  size_t countOperands() const { return operation.operands.size(); }
  const Operand &getOperand(size_t index);
  /// The elements of a list, or else the operand alone.
  std::span<const Operand> getElements(size_t index);

  uint64_t getImmediate(size_t index);

  /// These convert when a register is wider than `type`.
  Slot bindSource(const Operand &operand, Type type);
  Slot bindResult(const Operand &operand, Type type);
  Slot bindSource(size_t index, Type type) {
    return bindSource(getScalar(index), type);
  }
  Slot bindResult(size_t index, Type type) {
    return bindResult(getScalar(index), type);
  }
  std::vector<Slot> bindSources(size_t index, Type type, size_t count);
  std::vector<Slot> bindResults(size_t index, Type type, size_t count);
  Address bindAddress(size_t index, Space space);
  /// The `{x, y}` of `[map, {x, y}]`.
  std::vector<Slot> bindCoordinates(size_t index, size_t count);
  /// Returns the watched registers that were bound as sources or as results
  /// since the last call. They no longer count as ordinary accesses.
  std::vector<Watch> takeWatches();

  void emit(Action action);
  /// Defers the action to the end. Later calls run earlier.
  void emitAfter(Action action) { epilogue.push_back(std::move(action)); }
  void finish();

  [[noreturn]] void refuse(const std::string &reason = "") const;

  KernelBuilder &builder;

private:
  std::span<const Operand> getElements(size_t index, size_t count);
  const Operand &getScalar(size_t index) {
    return getElements(index, 1).front();
  }
  KernelBuilder::Symbol &getRegister(const Operand &operand, Type type);
  Slot bindUnflushedSource(const Operand &operand, Type type);
  bool isFlushed(Type type) const;
  void emitWatchedAccesses();

  const Operation &operation;
  std::string_view name;
  std::vector<std::string_view> modifiers;
  size_t operandsUsed = 0;
  bool flushesToZero = false;
  Slot guard;
  std::vector<Action> epilogue;
  std::vector<Watch> watchedSources, watchedResults;
  bool hasCoordinates = false;
};

} // namespace attn::sim

#endif // ATTN_SIM_PTX_DECODER_H
