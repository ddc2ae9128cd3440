//===- Slicing.cpp - Cuts a kernel down to its control --------------------===//

#include "Profile/Slicing.h"

#include "Profile/Counting.h"
#include "Profile/Dependences.h"
#include "Profile/Probes.h"
#include "Profile/Simplification.h"

#include <utility>

namespace attn::sim {
namespace {

class Slicer {
public:
  explicit Slicer(const Function &source);

  Function function;
  bool needsSharedMemory = false, isIntegerOnly = false;
  /// Whether it has atomic updates other than those that hand out work.
  bool dependsOnOrder = false;

private:
  /// What a stretch of code without branches adds to the counts.
  struct Tally {
    Work work;
    /// The place in `code` at which its lanes first meet.
    std::optional<size_t> meeting;
  };

  void add(const Effects &effects, const Dependences &dependences);
  void addToTally(const Effects &effects);
  void closeTally();
  void addAccessProbe(const Effects &effects, bool isExecuted);
  void addCopyProbes(const Effects &effects);
  void addStandIns(const Effects &effects, const Dependences &dependences);
  /// The new operation has the guard and the line of `origin`.
  void emit(const Effects &origin, std::string opcode,
            std::vector<Operand> operands = {});

  FlatFunction flat;
  std::vector<Statement> code;
  Tally tally;
};

} // namespace

static Operand makeNumber(uint64_t value) {
  Operand operand;
  operand.kind = Operand::Immediate;
  operand.literal.bits = value;
  return operand;
}

Slicer::Slicer(const Function &source) : function(source), flat(source.body) {
  removeSpinLoops(flat);
  std::vector<Effects> effects;
  for (const Statement &statement : flat.code)
    if (const auto *operation = std::get_if<Operation>(&statement))
      effects.emplace_back(*operation);
  Dependences dependences(flat, effects);
  needsSharedMemory = dependences.needsSharedMemory();
  isIntegerOnly = dependences.isIntegerOnly();

  auto next = effects.begin();
  for (const Statement &statement : flat.code) {
    if (std::holds_alternative<Operation>(statement)) {
      add(*next++, dependences);
    } else {
      closeTally();
      code.push_back(statement);
    }
  }
  closeTally();
  flat.code = std::move(code);
  if (function.isKernel)
    hoistInvariants(flat, function);
  std::vector<Statement> &body = function.body.statements;
  body.assign(flat.variables.begin(), flat.variables.end());
  body.insert(body.end(), flat.code.begin(), flat.code.end());
}

void Slicer::emit(const Effects &origin, std::string opcode,
                  std::vector<Operand> operands) {
  code.emplace_back(Operation{std::move(opcode), origin.operation.guard,
                              std::move(operands), origin.operation.line});
}

static std::vector<Operand> makeCounts(const Work &work) {
  return {makeNumber(work.tensorFlops), makeNumber(work.instructions),
          makeNumber(work.sharedBytes), makeNumber(work.tf32Flops)};
}

void Slicer::addToTally(const Effects &effects) {
  // ptxas makes most of these vanish into the operands of other instructions.
  bool isFree = effects.getName() == "mov" || effects.has("param") ||
                (effects.getName() == "cvt" && !effects.isFloat);
  Work work{effects.tensorFlops, !isFree, effects.sharedBytes};
  if (effects.has("tf32"))
    work.tf32Flops = effects.tensorFlops;
  if (effects.operation.guard && effects.tensorFlops)
    return emit(effects, "probe.tally.sync", makeCounts(work));
  tally.work += work;
  if (effects.converges && !tally.meeting)
    tally.meeting = code.size();
}

void Slicer::closeTally() {
  auto [work, meeting] = std::exchange(tally, {});
  if (work.instructions)
    code.emplace(code.begin() + ptrdiff_t(meeting.value_or(code.size())),
                 Operation{meeting ? "probe.tally.sync" : "probe.tally",
                           std::nullopt, makeCounts(work)});
}

void Slicer::addAccessProbe(const Effects &effects, bool isExecuted) {
  std::string opcode =
      effects.space == Space::Generic ? "probe.lanes.generic" : "probe.lanes";
  if (effects.kind == Effects::Store)
    opcode += isExecuted ? ".write" : ".write.clear";
  else
    opcode += effects.kind == Effects::Load ? ".read" : ".update";
  emit(effects, opcode, {effects.getAddress(), makeNumber(effects.bytes)});
}

void Slicer::addCopyProbes(const Effects &effects) {
  const std::vector<Operand> &operands = effects.operation.operands;
  bool isLoad = effects.space == Space::Shared;
  std::string use = isLoad                  ? "read"
                    : effects.has("reduce") ? "update"
                                            : "write";
  if (effects.has("tensor"))
    return emit(effects, "probe.box." + use, {effects.getAddress()});
  bool isBulk = effects.has("bulk");
  const Operand &bytes = isBulk ? operands[2] : operands.back();
  emit(effects, (isBulk ? "probe.range." : "probe.lanes.") + use,
       {effects.getAddress(), bytes});
  if (isLoad && needsSharedMemory)
    emit(effects, "probe.fetch",
         {operands[0], operands[1], operands[2], bytes});
}

/// Arithmetic gives zero, and a wait that orders nothing succeeds.
void Slicer::addStandIns(const Effects &effects,
                         const Dependences &dependences) {
  for (const std::string &name : effects.results) {
    if (!dependences.isNeeded(name))
      continue;
    Operand result;
    result.name = name;
    unsigned bits = flat.registerTypes.at(name).getBits();
    emit(effects, bits == 1 ? "mov.pred" : "mov.b" + std::to_string(bits),
         {result, makeNumber(effects.kind == Effects::Barrier)});
  }
}

void Slicer::add(const Effects &effects, const Dependences &dependences) {
  bool isExecuted = dependences.isExecuted(effects);
  bool isGlobalUpdate =
      isExecuted && effects.kind == Effects::Update && effects.accessesGlobal();
  bool takesTicket = isGlobalUpdate && !effects.results.empty();
  bool startsWork = isExecuted && dependences.feedsAddress(effects) &&
                    (takesTicket || (effects.kind == Effects::Load &&
                                     effects.space == Space::Shared));
  dependsOnOrder |= isGlobalUpdate && !startsWork;

  addToTally(effects);
  if (effects.kind == Effects::Control || startsWork)
    closeTally();
  if (takesTicket)
    emit(effects, startsWork ? "probe.take.start" : "probe.take");
  else if (startsWork)
    emit(effects, "probe.follow", {effects.getAddress()});
  else if (isExecuted && effects.space == Space::Shared &&
           dependences.storesTicket(effects))
    emit(effects, "probe.publish", {effects.getAddress()});

  if (effects.kind == Effects::Copy)
    addCopyProbes(effects);
  else if (effects.accessesGlobal())
    addAccessProbe(effects, isExecuted);

  if (isExecuted)
    code.emplace_back(effects.operation);
  else
    addStandIns(effects, dependences);
  if (takesTicket)
    emit(effects, "probe.taken");
}

SlicedKernel buildSlice(const ModuleContext &module, const Function &entry) {
  const ModuleSyntax &whole = module.syntax;
  ModuleSyntax syntax{whole.version, whole.target, whole.variables, {}};
  for (const Function &function : whole.functions)
    if (!function.isKernel)
      syntax.functions.push_back(Slicer(function).function);

  Slicer slicer(entry);
  SlicedKernel slice{KernelBuilder::build({syntax, module.capability,
                                           module.globalAddresses, decodeProbe},
                                          slicer.function),
                     std::nullopt, slicer.isIntegerOnly};
  slice.kernel.hasAtomics = slicer.dependsOnOrder;
  // A Block would poison shared memory and keep records of it.
  unsigned sharedBytes = std::exchange(slice.kernel.staticSharedBytes, 0);
  if (slicer.needsSharedMemory)
    slice.staticSharedBytes = sharedBytes;
  return slice;
}

} // namespace attn::sim
