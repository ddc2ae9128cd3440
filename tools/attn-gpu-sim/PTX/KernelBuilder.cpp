//===- KernelBuilder.cpp - Turns an entry function into a Kernel ----------===//

#include "PTX/KernelBuilder.h"

#include "Instructions/Families.h"
#include "PTX/SpecialRegisters.h"

#include <algorithm>
#include <utility>

namespace attn::sim {

/// Appends room for `bytes` to an area of `size` bytes, and returns its offset.
static unsigned append(unsigned &size, unsigned bytes, unsigned alignment) {
  unsigned offset = (size + alignment - 1) / alignment * alignment;
  size = offset + bytes;
  return offset;
}

Slot KernelBuilder::allocateSlot(unsigned bits) {
  unsigned bytes =
      bits == 1 ? sizeof(LaneMask) : std::max(bits, 32u) / 8 * warpSize;
  return append(kernel.registerBytes, bytes, std::min(bytes, 64u));
}

Slot KernelBuilder::reuseSlot(unsigned bits) {
  std::vector<Slot> &slots = freeSlots[bits];
  if (slots.empty())
    return allocateSlot(bits);
  Slot slot = slots.back();
  slots.pop_back();
  return slot;
}

Slot KernelBuilder::getRegisterSlot(Symbol &symbol) {
  if (!symbol.slot) {
    unsigned bits = symbol.type.getBits();
    symbol.slot = symbol.isShortLived ? reuseSlot(bits) : allocateSlot(bits);
  }
  return *symbol.slot;
}

Slot KernelBuilder::getTemporarySlot(unsigned bits) {
  return temporaries.emplace_back(reuseSlot(bits), bits).first;
}

Slot KernelBuilder::getConstantSlot(uint64_t value, unsigned bits) {
  auto [entry, isNew] = constantSlots.try_emplace({value, bits});
  if (isNew) {
    entry->second = allocateSlot(bits);
    kernel.constants.push_back({entry->second, bits, value});
  }
  return entry->second;
}

Slot KernelBuilder::getAddressSlot(const Symbol &symbol, unsigned bits) {
  if (symbol.address)
    return getConstantSlot(*symbol.address, bits);
  auto [entry, isNew] = dynamicSharedSlots.try_emplace(bits);
  if (isNew)
    entry->second = allocateSlot(bits);
  return entry->second;
}

std::optional<Slot> KernelBuilder::getSpecialSlot(const std::string &name) {
  if (!specialSlots.contains(name)) {
    std::optional<Kernel::SpecialRegister> special = findSpecialRegister(name);
    if (!special)
      return std::nullopt;
    special->slot = specialSlots[name] = allocateSlot(32);
    kernel.specialRegisters.push_back(*special);
  }
  return specialSlots[name];
}

KernelBuilder::Symbol KernelBuilder::place(const Variable &variable) {
  Symbol symbol{variable.space, variable.type};
  if (variable.space == Space::Shared && variable.bytes == 0) {
    dynamicSharedAlignment =
        std::max(dynamicSharedAlignment, variable.alignment);
  } else if (variable.space == Space::Shared) {
    symbol.address =
        SharedMemory::firstAddress +
        append(kernel.staticSharedBytes, variable.bytes, variable.alignment);
  } else if (variable.space == Space::Local ||
             variable.space == Space::Parameter) {
    // The arguments of a call travel through local memory.
    symbol.space = Space::Local;
    symbol.address =
        append(kernel.localBytes, variable.bytes, variable.alignment);
  } else if (variable.space == Space::Global) {
    auto found = module.globalAddresses.find(variable.name);
    if (found == module.globalAddresses.end())
      fail(CUDA_ERROR_INVALID_PTX, "unsupported global variable '",
           variable.name, "' inside a function");
    symbol.address = found->second;
  }
  return symbol;
}

void KernelBuilder::declare(const Variable &variable) {
  Frame &frame = frames.back();
  auto add = [&](const std::string &name) {
    Symbol symbol = place(variable);
    symbol.isShortLived = frame.lastUses.contains(name);
    if (symbol.space == Space::Register && frame.wgmmaRegisters.contains(name))
      symbol.watch = kernel.watchedRegisters++;
    frame.scopes.back().symbols.insert_or_assign(name, symbol);
  };
  if (variable.rangeSize == 0)
    add(variable.name);
  for (unsigned number = 0; number < variable.rangeSize; ++number)
    add(variable.name + std::to_string(number));
}

KernelBuilder::Symbol *KernelBuilder::findSymbol(const std::string &name) {
  std::vector<Names> &scopes = frames.back().scopes;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
    if (auto found = scope->symbols.find(name); found != scope->symbols.end())
      return &found->second;
  // A kernel pays only for the module's shared variables that it uses.
  if (!moduleNames.symbols.contains(name)) {
    auto variable =
        std::ranges::find(module.syntax.variables, name, &Variable::name);
    if (variable == module.syntax.variables.end())
      return nullptr;
    moduleNames.symbols.emplace(name, place(*variable));
  }
  return &moduleNames.symbols.at(name);
}

const KernelBuilder::LabelEntry *
KernelBuilder::findLabel(const std::string &name) const {
  const std::vector<Names> &scopes = frames.back().scopes;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
    if (auto found = scope->labels.find(name); found != scope->labels.end())
      return &found->second;
  return nullptr;
}

unsigned KernelBuilder::createLabel() {
  kernel.labels.push_back(0);
  return kernel.labels.size() - 1;
}

void KernelBuilder::addCall(const Operation &call) {
  auto callee = std::ranges::find(call.operands, Operand::Name, &Operand::kind);
  const std::vector<Function> &functions = module.syntax.functions;
  auto function =
      callee == call.operands.end()
          ? functions.end()
          : std::ranges::find(functions, callee->name, &Function::name);
  if (function == functions.end())
    failAtLine(call.line,
               "unsupported call: the module does not define its target");
  if (call.guard)
    failAtLine(call.line, "unsupported call with a guard");
  if (std::ranges::any_of(frames, [&](const Frame &frame) {
        return &frame.function == &*function;
      }))
    failAtLine(call.line, "unsupported recursive call to '", function->name,
               "'");

  Names parameters;
  auto bind = [&](const std::vector<Variable> &formals,
                  const Operand *actuals) {
    if (formals.size() != (actuals ? actuals->elements.size() : 0))
      failAtLine(call.line, "the call does not match the signature of '",
                 function->name, "'");
    for (size_t i = 0; i < formals.size(); ++i) {
      Symbol *actual = findSymbol(actuals->elements[i].name);
      if (!actual || actual->space != Space::Local)
        failAtLine(call.line,
                   "unsupported call: an argument is not a .param variable");
      parameters.symbols.emplace(formals[i].name, *actual);
    }
  };
  bind(function->results,
       callee == call.operands.begin() ? nullptr : &callee[-1]);
  bind(function->parameters,
       callee + 1 == call.operands.end() ? nullptr : &callee[1]);
  addFunction(*function, std::move(parameters));
}

void KernelBuilder::addOperation(const Operation &operation) {
  if (operation.opcode == "call" || operation.opcode == "call.uni")
    return addCall(operation);
  Decoder decoder(*this, operation);
  if (!module.intercept || !module.intercept(decoder))
    decodeOperation(decoder);

  for (auto [slot, bits] : std::exchange(temporaries, {}))
    freeSlots[bits].push_back(slot);
  auto releaseIfDead = [&](const std::string &name) {
    Symbol *symbol = findSymbol(name);
    if (symbol && symbol->isShortLived && symbol->slot &&
        frames.back().lastUses.at(name) == &operation)
      freeSlots[symbol->type.getBits()].push_back(
          *std::exchange(symbol->slot, std::nullopt));
  };
  forEachName(operation, [&](const Operand &operand, bool) {
    releaseIfDead(operand.name);
  });
}

void KernelBuilder::addScope(const Scope &scope) {
  frames.back().scopes.emplace_back();
  for (const Statement &statement : scope.statements)
    if (const auto *label = std::get_if<Label>(&statement))
      frames.back().scopes.back().labels[label->name] = {createLabel(), label};

  for (const Statement &statement : scope.statements) {
    if (const auto *operation = std::get_if<Operation>(&statement))
      addOperation(*operation);
    else if (const auto *variable = std::get_if<Variable>(&statement))
      declare(*variable);
    else if (const auto *label = std::get_if<Label>(&statement))
      kernel.labels[findLabel(label->name)->number] = kernel.code.size();
    else
      addScope(std::get<Scope>(statement));
  }
  frames.back().scopes.pop_back();
}

void KernelBuilder::addFunction(const Function &function, Names parameters) {
  frames.push_back({function,
                    {std::move(parameters)},
                    findLastUses(function.body),
                    findWgmmaRegisters(function.body),
                    createLabel()});
  addScope(function.body);
  kernel.labels[getReturnLabel()] = kernel.code.size();
  if (function.isKernel)
    addOperation({"exit", std::nullopt, {}, function.line});
  frames.pop_back();
}

void KernelBuilder::finishSharedLayout() {
  unsigned offset = append(kernel.staticSharedBytes, 0, dynamicSharedAlignment);
  for (auto [bits, slot] : dynamicSharedSlots)
    kernel.constants.push_back(
        {slot, bits, SharedMemory::firstAddress + offset});
  if (kernel.staticSharedBytes > defaultSharedLimit)
    fail(CUDA_ERROR_INVALID_PTX, "kernel '", kernel.name,
         "': ", kernel.staticSharedBytes,
         " bytes of static shared memory are beyond the limit of ",
         defaultSharedLimit);
}

Kernel KernelBuilder::build(const ModuleContext &module,
                            const Function &entry) {
  KernelBuilder builder(module);
  Kernel &kernel = builder.kernel;
  kernel.name = entry.name;
  kernel.requiredThreads = entry.requiredThreads;
  kernel.maxThreads = entry.maxThreads;

  Names parameters;
  for (const Variable &parameter : entry.parameters) {
    unsigned offset =
        append(kernel.parameterBytes, parameter.bytes, parameter.alignment);
    kernel.parameters.push_back({offset, unsigned(parameter.bytes)});
    parameters.symbols.emplace(
        parameter.name, Symbol{Space::Parameter, parameter.type, offset});
  }
  builder.addFunction(entry, std::move(parameters));
  builder.finishSharedLayout();
  return std::move(kernel);
}

} // namespace attn::sim
