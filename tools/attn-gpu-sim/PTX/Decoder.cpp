//===- Decoder.cpp - What an instruction family works with ----------------===//

#include "PTX/Decoder.h"

#include "Instructions/Lanewise.h"

#include <algorithm>

namespace attn::sim {

Decoder::Decoder(KernelBuilder &builder, const Operation &operation)
    : builder(builder), operation(operation) {
  std::string_view rest = operation.opcode;
  for (size_t dot; (dot = rest.rfind('.')) != rest.npos;
       rest = rest.substr(0, dot))
    modifiers.insert(modifiers.begin(), rest.substr(dot + 1));
  name = rest;
  guard =
      operation.guard
          ? builder.getRegisterSlot(getRegister(*operation.guard, types::pred))
          : builder.getConstantSlot(true, 1);
}

void Decoder::refuse(const std::string &reason) const {
  failAtLine(operation.line, "unsupported instruction '", operation.opcode, "'",
             reason.empty() ? "" : ": ", reason);
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::string_view
Decoder::takeAny(std::initializer_list<std::string_view> choices) {
  for (std::string_view choice : choices)
    if (take(choice))
      return choice;
  return "";
}

void Decoder::require(std::initializer_list<std::string_view> required) {
  for (std::string_view modifier : required)
    if (!take(modifier))
      refuse(concat("expected .", modifier));
}

std::optional<Type> Decoder::peekType() const {
  for (std::string_view modifier : modifiers)
    if (std::optional<Type> type = parseType(modifier))
      return type;
  return std::nullopt;
}

Type Decoder::takeType() {
  for (std::string_view modifier : modifiers) {
    std::optional<Type> type = parseType(modifier);
    if (!type)
      continue;
    take(modifier);
    if (type->kind == Type::BFloat)
      requireTarget(80);
    if (type->elementBits == 32 && type->elements == 2)
      requireTarget(100);
    return *type;
  }
  refuse("expected a supported type");
}

Space Decoder::takeSpace() {
  for (std::string_view modifier : modifiers)
    if (std::optional<Space> space = parseSpace(modifier)) {
      take(modifier);
      return *space;
    }
  return Space::Generic;
}

unsigned Decoder::takeVectorSize() {
  std::string_view vector = takeAny({"v2", "v4", "v8"});
  return vector.empty() ? 1 : vector[1] - '0';
}

void Decoder::takeFlushToZero() { flushesToZero = take("ftz"); }

void Decoder::requireTarget(unsigned capability) const {
  if (builder.module.capability < capability)
    refuse(concat("it needs sm_", capability, ", but .target is ",
                  builder.module.syntax.target));
}

void Decoder::requireAnyTarget(
    std::initializer_list<std::string_view> names) const {
  if (const std::string &target = builder.module.syntax.target;
      !std::ranges::count(names, target))
    refuse(concat("it needs ", *names.begin(), ", but .target is ", target));
}

void Decoder::requireVersion(unsigned version) const {
  if (builder.module.syntax.version < version)
    refuse(concat("it needs PTX ", version / 10, '.', version % 10));
}

uint64_t Decoder::getImmediate(size_t index) {
  const Operand &operand = getOperand(index);
  if (operand.kind != Operand::Immediate)
    refuse(concat("operand ", index, " must be a number"));
  return operand.literal.bits;
}

const Operand &Decoder::getOperand(size_t index) {
  if (index >= countOperands())
    refuse("too few operands");
  operandsUsed = std::max(operandsUsed, index + 1);
  return operation.operands[index];
}

std::span<const Operand> Decoder::getElements(size_t index) {
  const Operand &operand = getOperand(index);
  return operand.kind == Operand::List ? std::span(operand.elements)
                                       : std::span(&operand, 1);
}

std::span<const Operand> Decoder::getElements(size_t index, size_t count) {
  std::span<const Operand> elements = getElements(index);
  if (elements.size() != count)
    refuse(concat("operand ", index, " has ", elements.size(),
                  " elements instead of ", count));
  return elements;
}

KernelBuilder::Symbol &Decoder::getRegister(const Operand &operand, Type type) {
  KernelBuilder::Symbol *symbol = builder.findSymbol(operand.name);
  if (!symbol || symbol->space != Space::Register)
    refuse(concat("'", operand.name, "' is not a known register"));
  if (symbol->type.getBits() < type.getBits() ||
      (symbol->type == types::pred) != (type == types::pred))
    refuse(concat("register '", operand.name, "' has the wrong type"));
  return *symbol;
}

bool Decoder::isFlushed(Type type) const {
  if (flushesToZero && type.isFloat() && type.elementBits == 16 &&
      name != "cvt")
    refuse(".ftz on 16-bit values");
  return flushesToZero && type.kind == Type::Float && type.elementBits == 32;
}

static Action makeFlush(Type type, Slot result, Slot source) {
  constexpr auto flush = [](float x) {
    return std::abs(x) < 0x1p-126f ? std::copysign(0.0f, x) : x;
  };
  if (type.elements == 1)
    return makeLanewise(flush, result, source);
  return makeLanewise(
      [=](Pair<float> x) { return Pair<float>{flush(x.low), flush(x.high)}; },
      result, source);
}

Slot Decoder::bindUnflushedSource(const Operand &operand, Type type) {
  unsigned bits = type.getBits();
  if (operand.kind == Operand::Immediate)
    return builder.getConstantSlot(operand.literal.encodeAs(type), bits);
  if (operand.kind != Operand::Name)
    refuse("expected a register or a number");
  KernelBuilder::Symbol *named = builder.findSymbol(operand.name);
  if (named && named->space != Space::Register)
    return builder.getAddressSlot(*named, bits);
  if (!named && bits > 1 && bits <= 32)
    if (std::optional<Slot> special = builder.getSpecialSlot(operand.name))
      return *special;

  KernelBuilder::Symbol &symbol = getRegister(operand, type);
  Slot slot = builder.getRegisterSlot(symbol);
  if (symbol.watch)
    watchedSources.push_back(*symbol.watch);
  if (!operand.isNegated && (symbol.type.getBits() == 64) == (bits == 64))
    return slot;
  Slot converted = builder.getTemporarySlot(bits);
  emit(type == types::pred
           ? makeMaskwise(std::bit_not<LaneMask>(), converted, slot)
           : makeLanewise([](uint64_t x) { return uint32_t(x); }, converted,
                          slot));
  return converted;
}

Slot Decoder::bindSource(const Operand &operand, Type type) {
  Slot slot = bindUnflushedSource(operand, type);
  if (!isFlushed(type))
    return slot;
  Slot flushed = builder.getTemporarySlot(type.getBits());
  emit(makeFlush(type, flushed, slot));
  return flushed;
}

Slot Decoder::bindResult(const Operand &operand, Type type) {
  if (operand.name == "_")
    return builder.getTemporarySlot(type.getBits());
  KernelBuilder::Symbol &symbol = getRegister(operand, type);
  Slot slot = builder.getRegisterSlot(symbol);
  if (symbol.watch)
    watchedResults.push_back(*symbol.watch);
  if (symbol.type.getBits() == 64 && type.getBits() < 64) {
    Slot wide = std::exchange(slot, builder.getTemporarySlot(32));
    emitAfter(
        type.kind == Type::Signed
            ? makeLanewise([](int32_t x) { return int64_t(x); }, wide, slot)
            : makeLanewise([](uint32_t x) { return uint64_t(x); }, wide, slot));
  }
  if (isFlushed(type))
    emitAfter(makeFlush(type, slot, slot));
  return slot;
}

std::vector<Slot> Decoder::bindSources(size_t index, Type type, size_t count) {
  std::vector<Slot> slots;
  for (const Operand &element : getElements(index, count))
    slots.push_back(bindSource(element, type));
  return slots;
}

std::vector<Slot> Decoder::bindResults(size_t index, Type type, size_t count) {
  std::vector<Slot> slots;
  for (const Operand &element : getElements(index, count))
    slots.push_back(bindResult(element, type));
  return slots;
}

Address Decoder::bindAddress(size_t index, Space space) {
  const Operand &operand = getOperand(index);
  if (operand.kind != Operand::Memory)
    refuse("expected an address");
  int64_t offset = operand.literal.bits;
  if (operand.name.empty())
    return {space, builder.getConstantSlot(0, 64), /*isNarrow=*/false, offset};
  if (KernelBuilder::Symbol *variable = builder.findSymbol(operand.name);
      variable && variable->space != Space::Register)
    return {variable->space, builder.getAddressSlot(*variable, 64),
            /*isNarrow=*/false, offset, /*isConstant=*/true};
  KernelBuilder::Symbol &base = getRegister(operand, types::b32);
  return {space, builder.getRegisterSlot(base), base.type.getBits() == 32,
          offset};
}

std::vector<Slot> Decoder::bindCoordinates(size_t index, size_t count) {
  const std::vector<Operand> &elements = getOperand(index).elements;
  if (elements.size() != count)
    refuse(concat("expected ", count, " coordinates"));
  hasCoordinates = true;
  std::vector<Slot> slots;
  for (const Operand &element : elements)
    slots.push_back(bindSource(element, types::b32));
  return slots;
}

std::vector<Watch> Decoder::takeWatches() {
  std::vector<Watch> watches = std::exchange(watchedSources, {});
  for (Watch watch : std::exchange(watchedResults, {}))
    watches.push_back(watch);
  return watches;
}

void Decoder::emitWatchedAccesses() {
  if (isPlainCopy(operation) && !watchedResults.empty()) {
    std::optional<Watch> source;
    if (!watchedSources.empty())
      source = watchedSources.front();
    emit([source, target = watchedResults.front()](Warp &warp, LaneMask) {
      warp.wgmma.copy(target, source);
    });
  } else if (!watchedSources.empty() || !watchedResults.empty()) {
    emit([sources = watchedSources, results = watchedResults,
          line = operation.line](Warp &warp, LaneMask) {
      for (Watch watch : sources)
        warp.wgmma.read(watch, line);
      for (Watch watch : results)
        warp.wgmma.write(watch, line);
    });
  }
}

void Decoder::emit(Action action) {
  LaneMask inversion =
      operation.guard && operation.guard->isNegated ? allLanes : 0;
  builder.kernel.code.push_back(
      {std::move(action), guard, inversion, operation.line});
  builder.kernel.opcodes.push_back(operation.opcode);
}

void Decoder::finish() {
  if (!modifiers.empty())
    refuse(concat("unknown modifier .", modifiers.front()));
  if (operandsUsed < countOperands())
    refuse("too many operands");
  for (const Operand &operand : operation.operands)
    if (operand.kind == Operand::Memory && !operand.elements.empty() &&
        !hasCoordinates)
      refuse("it takes no coordinates");
  for (; !epilogue.empty(); epilogue.pop_back())
    emit(std::move(epilogue.back()));
  emitWatchedAccesses();
}

} // namespace attn::sim
