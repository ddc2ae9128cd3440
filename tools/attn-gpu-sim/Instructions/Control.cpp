//===- Control.cpp - Branches and exits -----------------------------------===//

#include "Instructions/Families.h"

namespace attn::sim {

static KernelBuilder::LabelEntry getLabel(Decoder &decoder,
                                          const std::string &name) {
  const KernelBuilder::LabelEntry *label = decoder.builder.findLabel(name);
  if (!label)
    decoder.refuse(concat("unknown label '", name, "'"));
  return *label;
}

static void emitBranch(Decoder &decoder, unsigned label) {
  decoder.take("uni");
  decoder.emit([=](Warp &warp, LaneMask lanes) { warp.branch(lanes, label); });
}

static void decodeIndexedBranch(Decoder &decoder) {
  decoder.require({"idx"});
  decoder.take("uni");
  Slot index = decoder.bindSource(0, types::b32);
  std::vector<unsigned> labels;
  for (const std::string &target :
       getLabel(decoder, decoder.getOperand(1).name).syntax->targets)
    labels.push_back(getLabel(decoder, target).number);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    forEachBit(lanes, [&](unsigned lane) {
      uint32_t choice = warp.getLanes<uint32_t>(index)[lane];
      if (choice >= labels.size())
        failInLane(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "there is no target ",
                   choice, " among ", labels.size());
      // Lanes with the same target merge before they run.
      warp.branch(1u << lane, labels[choice]);
    });
  });
}

bool decodeControl(Decoder &decoder) {
  std::string_view name = decoder.getName();
  if (name == "bra") {
    emitBranch(decoder, getLabel(decoder, decoder.getOperand(0).name).number);
  } else if (name == "brx") {
    decodeIndexedBranch(decoder);
  } else if (name == "ret") {
    emitBranch(decoder, decoder.builder.getReturnLabel());
  } else if (name == "exit") {
    decoder.emit([](Warp &warp, LaneMask lanes) { warp.exit(lanes); });
  } else if (name == "trap") {
    decoder.emit([](Warp &, LaneMask lanes) {
      failInLane(std::countr_zero(lanes), CUDA_ERROR_LAUNCH_FAILED,
                 "the kernel trapped");
    });
  } else {
    return false;
  }
  return true;
}

} // namespace attn::sim
