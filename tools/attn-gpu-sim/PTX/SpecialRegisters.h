//===- SpecialRegisters.h - %tid and its relatives --------------*- C++ -*-===//

#ifndef ATTN_SIM_PTX_SPECIALREGISTERS_H
#define ATTN_SIM_PTX_SPECIALREGISTERS_H

#include "Machine/Kernel.h"

namespace attn::sim {

/// Leaves the slot for the caller to fill in.
std::optional<Kernel::SpecialRegister>
findSpecialRegister(std::string_view name);

} // namespace attn::sim

#endif // ATTN_SIM_PTX_SPECIALREGISTERS_H
