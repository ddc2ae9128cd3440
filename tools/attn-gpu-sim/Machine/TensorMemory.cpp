//===- TensorMemory.cpp - A block's tensor memory and its races -----------===//

#include "Machine/TensorMemory.h"

#include "Support/Fault.h"

#include <algorithm>
#include <utility>

namespace attn::sim {

void TensorMemory::startBlock() {
  largestAllocation = columnCount;
  allocations.fill(0);
  issuers.clear();
  for (WarpState &warp : warps)
    warp = {};
}

void TensorMemory::finishBlock() const {
  if (auto free = std::ranges::count(allocations, 0); free != columnCount)
    fail(CUDA_ERROR_LAUNCH_FAILED,
         "leaked tensor memory: the block exits with ", columnCount - free,
         " columns allocated");
}

template <typename Visit>
void TensorMemory::forEachCell(Range range, Visit visit) {
  for (unsigned column = range.column; column < range.column + range.columns;
       ++column) {
    if (column >= columnCount || !allocations[column])
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "column ", column,
           " of tensor memory is not allocated");
    for (unsigned lane = range.lane; lane < range.lane + range.lanes;
         lane += lanesPerCell)
      visit(cells[lane / lanesPerCell * columnCount + column], column);
  }
}

std::optional<uint32_t> TensorMemory::allocate(unsigned columns) {
  if (columns < 32 || columns > columnCount || !std::has_single_bit(columns))
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "cannot allocate ", columns,
         " columns of tensor memory; only a power of two from 32 to 512");
  if (columns > largestAllocation)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
         largestAllocation
             ? "an allocation is larger than an earlier one"
             : "an allocation follows tcgen05.relinquish_alloc_permit");
  words.resize(size_t(laneCount) * columnCount);
  cells.resize(size_t(laneCount / lanesPerCell) * columnCount);
  warps.resize(maxWarpsPerBlock);
  // From the top, so that a kernel cannot count on the address 0.
  for (int first = columnCount - columns; first >= 0; first -= columns) {
    auto wanted = std::span(allocations).subspan(first, columns);
    if (std::ranges::count(wanted, 0) != columns)
      continue;
    std::ranges::fill(wanted, largestAllocation = columns);
    forEachCell({0, laneCount, unsigned(first), columns},
                [](Cell &cell, unsigned) { cell = {}; });
    for (unsigned lane = 0; lane < laneCount; ++lane)
      std::fill_n(getLane(lane) + first, columns, ~0u);
    return first;
  }
  return std::nullopt;
}

void TensorMemory::free(unsigned warp, uint32_t address, unsigned columns) {
  if (!columns || address >= columnCount || address % columns ||
      allocations[address] != columns)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "no allocation of ", columns,
         " columns starts at the address ", toHex(address));
  Observer observer{warp, "frees", ordering.getClock(warp)};
  forEachCell({0, laneCount, address, columns},
              [&](const Cell &cell, unsigned column) {
                requireOver(cell.write, observer, column);
                requireLoadsOver(cell, observer, column);
              });
  std::fill_n(&allocations[address], columns, 0);
}

void TensorMemory::requireOver(const Access &earlier, const Observer &observer,
                               unsigned column) const {
  if (earlier.kind == Access::None)
    return;
  bool isProduct = earlier.kind == Access::Product;
  const char *missing = nullptr;
  if (earlier.state == Access::InFlight)
    missing =
        earlier.kind == Access::Load ? "tcgen05.wait::ld" : "tcgen05.wait::st";
  else if (!isProduct && earlier.actor == observer.warp)
    return;
  else if (earlier.state == Access::Awaited)
    missing = "tcgen05.fence::before_thread_sync";
  else if (earlier.time >= observer.clock[earlier.actor])
    missing = isProduct ? "commit wait" : "barrier";
  else if (needsFences &&
           earlier.time >= warps[observer.warp].fenced[earlier.actor])
    missing = "tcgen05.fence::after_thread_sync";
  if (missing)
    fail(CUDA_ERROR_LAUNCH_FAILED, "missing ", missing, ": ", observer.verb,
         " column ", column, " of tensor memory, which the ",
         isProduct                      ? "product"
         : earlier.kind == Access::Load ? "load"
                                        : "store",
         " at line ", earlier.line, " may still be using");
}

void TensorMemory::requireLoadsOver(const Cell &cell, const Observer &observer,
                                    unsigned column) const {
  for (const Access &load : cell.loads)
    requireOver(load, observer, column);
}

void TensorMemory::startTransfer(unsigned warp, unsigned line, Range range,
                                 bool isStore) {
  unsigned first = warp % warpsPerGroup * warpSize;
  if (range.lane < first || range.lane + range.lanes > first + warpSize ||
      range.lane % lanesPerCell)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "warp ", warp, " may access the lanes ",
         first, " to ", first + warpSize - 1, " of tensor memory, but not ",
         range.lane, " to ", range.lane + range.lanes - 1);
  Observer observer{warp, isStore ? "writes" : "reads",
                    ordering.getClock(warp)};
  Access access{isStore ? Access::Store : Access::Load, Access::InFlight,
                uint16_t(warp), 0, line};
  forEachCell(range, [&](Cell &cell, unsigned column) {
    requireOver(cell.write, observer, column);
    Access *place = &cell.write;
    if (isStore) {
      requireLoadsOver(cell, observer, column);
      requireOver(cell.operandRead, observer, column);
      cell = {};
    } else {
      place = &cell.loads[cell.loads[0].kind && cell.loads[0].actor != warp];
    }
    *place = access;
    warps[warp].inFlight[isStore].push_back(place);
  });
}

void TensorMemory::awaitTransfers(unsigned warp, bool areStores) {
  if (warps.empty())
    return;
  WarpState &state = warps[warp];
  // A later access may have taken the place of one in these lists.
  for (Access *access : std::exchange(state.inFlight[areStores], {}))
    if (access->actor == warp && access->state == Access::InFlight) {
      access->state = Access::Awaited;
      state.awaited.push_back(access);
    }
  if (!needsFences)
    fenceBeforeSync(warp);
}

void TensorMemory::fenceBeforeSync(unsigned warp) {
  if (warps.empty())
    return;
  for (Access *access : std::exchange(warps[warp].awaited, {}))
    if (access->actor == warp && access->state == Access::Awaited) {
      access->state = Access::Published;
      access->time = ordering.getTime();
    }
}

void TensorMemory::fenceAfterSync(unsigned warp, LaneMask lanes) {
  if (!warps.empty())
    warps[warp].fenced = ordering.getClock(warp, lanes);
}

unsigned TensorMemory::getActor(unsigned warp, unsigned lane) {
  unsigned thread = warp * warpSize + lane,
           index = std::ranges::find(issuers, thread) - issuers.begin();
  if (Clock::Wgmma + index == Clock::MBarrier)
    fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported: more than ", index,
         " threads of a block issue products");
  if (index == issuers.size())
    issuers.push_back(thread);
  return Clock::Wgmma + index;
}

void TensorMemory::accessByProduct(const Product &product, Range range,
                                   bool isWrite) {
  Observer observer{product.warp, isWrite ? "writes" : "reads",
                    ordering.getClock(product.warp, 1u << product.lane)};
  Access access{Access::Product, Access::Published, uint16_t(product.actor),
                product.time,    product.line,      product.kind};
  forEachCell(range, [&](Cell &cell, unsigned column) {
    // A thread's products run in order if they have one accumulator and shape,
    // or if the later one overwrites A of the earlier.
    if (!isWrite || cell.write.actor != product.actor ||
        cell.write.productKind != product.kind)
      requireOver(cell.write, observer, column);
    if (!isWrite) {
      cell.operandRead = access;
      return;
    }
    requireLoadsOver(cell, observer, column);
    if (cell.operandRead.actor != product.actor)
      requireOver(cell.operandRead, observer, column);
    cell = {access, {}, {}};
  });
}

} // namespace attn::sim
