//===- KernelBuilder.h - Turns an entry function into a Kernel --*- C++ -*-===//
//
// Resolves names, lays out registers and memory, and inlines calls. The meaning
// of each operation comes from the families in Instructions/.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_PTX_KERNELBUILDER_H
#define ATTN_SIM_PTX_KERNELBUILDER_H

#include "Machine/Kernel.h"
#include "Machine/WgmmaQueue.h"
#include "PTX/Lifetimes.h"

#include <map>

namespace attn::sim {

class Decoder;

struct ModuleContext {
  const ModuleSyntax &syntax;
  /// Of `.target`, which decides what instructions exist.
  unsigned capability;
  std::map<std::string, uint64_t> globalAddresses;
  /// If set, it is offered each operation before the families are.
  bool (*intercept)(Decoder &) = nullptr;
};

class KernelBuilder {
public:
  /// Throws a Fault at anything that cannot be simulated.
  static Kernel build(const ModuleContext &module, const Function &entry);

  struct Symbol {
    Space space;
    Type type;
    /// Nothing for dynamic shared memory, which follows all static variables.
    std::optional<uint64_t> address = std::nullopt;
    /// A register gets it when first used.
    std::optional<Slot> slot = std::nullopt;
    bool isShortLived = false;
    std::optional<Watch> watch = std::nullopt;
  };

  struct LabelEntry {
    /// An index into Kernel::labels.
    unsigned number;
    const Label *syntax;
  };

  /// Both return null for an undeclared name.
  Symbol *findSymbol(const std::string &name);
  const LabelEntry *findLabel(const std::string &name) const;
  const Function &getEntry() const { return frames.front().function; }
  unsigned getReturnLabel() const { return frames.back().returnLabel; }

  Slot getCarrySlot() const { return carrySlot; }
  Slot getRegisterSlot(Symbol &symbol);
  Slot getAddressSlot(const Symbol &symbol, unsigned bits);
  Slot getConstantSlot(uint64_t value, unsigned bits);
  std::optional<Slot> getSpecialSlot(const std::string &name);
  /// Is valid until the end of the current operation.
  Slot getTemporarySlot(unsigned bits);

  const ModuleContext &module;
  Kernel kernel;

private:
  struct Names {
    std::unordered_map<std::string, Symbol> symbols;
    std::unordered_map<std::string, LabelEntry> labels;
  };

  /// One inlined call, or the entry function.
  struct Frame {
    const Function &function;
    std::vector<Names> scopes;
    LastUses lastUses;
    std::unordered_set<std::string> wgmmaRegisters;
    unsigned returnLabel;
  };

  explicit KernelBuilder(const ModuleContext &module)
      : module(module), carrySlot(allocateSlot(1)) {}

  Slot allocateSlot(unsigned bits);
  Slot reuseSlot(unsigned bits);
  unsigned createLabel();
  Symbol place(const Variable &variable);
  void declare(const Variable &variable);
  void addFunction(const Function &function, Names parameters);
  void addScope(const Scope &scope);
  void addOperation(const Operation &operation);
  void addCall(const Operation &call);
  void finishSharedLayout();

  Slot carrySlot;
  std::vector<Frame> frames;
  Names moduleNames;
  /// All three have the width of the slot in their key.
  std::map<unsigned, std::vector<Slot>> freeSlots;
  std::map<std::pair<uint64_t, unsigned>, Slot> constantSlots;
  std::map<unsigned, Slot> dynamicSharedSlots;
  std::map<std::string, Slot> specialSlots;
  std::vector<std::pair<Slot, unsigned>> temporaries;
  unsigned dynamicSharedAlignment = 1;
};

} // namespace attn::sim

#endif // ATTN_SIM_PTX_KERNELBUILDER_H
