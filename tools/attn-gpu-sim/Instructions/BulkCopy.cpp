//===- BulkCopy.cpp - cp.async.bulk, with and without a tensor map --------===//
//
// A box is a list of rows, which lie one after another in shared memory before
// they are swizzled. A copy without a tensor map is a box of one row.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Machine/TensorMap.h"

#include <cstring>

namespace attn::sim {

static constexpr unsigned granuleBytes = SharedMemory::granuleBytes;
static constexpr unsigned boxAlignment = 128;

namespace {

/// The global side of one copy.
struct Box {
  /// Only the bytes from `first` on, `size` of them, are inside the tensor.
  struct Row {
    std::byte *global = nullptr;
    uint32_t first = 0, size = 0;
  };

  uint32_t rowBytes;
  unsigned swizzleBytes = granuleBytes;
  std::byte filler = {};
  std::vector<Row> rows = {};
};

struct BulkCopy {
  void operator()(Warp &warp, LaneMask lanes) const;

  Box findRange(Warp &warp, unsigned lane) const;
  TensorMap readMap(Warp &warp, unsigned lane) const;
  Box findBox(Warp &warp, unsigned lane) const;
  void load(Warp &warp, unsigned lane, const Box &box, uint32_t offset) const;
  void store(Warp &warp, unsigned lane, const Box &box, uint32_t offset) const;

  bool isLoad = false, addsFloats = false;
  /// With coordinates, `global` is the address of a tensor map.
  Address shared = {}, global = {}, barrier = {};
  std::vector<Slot> coordinates;
  Slot size = 0;
};

} // namespace

static Box::Row findRow(Block &block, unsigned lane, uint64_t address,
                        uint32_t first, uint32_t size) {
  block.countGlobalRange(address, size);
  return {findGlobal(block.launch, lane, address, size).translate(address),
          first, size};
}

Box BulkCopy::findRange(Warp &warp, unsigned lane) const {
  uint32_t bytes = warp.getLanes<uint32_t>(size)[lane];
  if (bytes == 0 || bytes % granuleBytes)
    failInLane(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the size ", bytes,
               " is not a positive multiple of ", granuleBytes);
  uint64_t address = computeAddress(warp, global, lane);
  checkAlignment(lane, address, granuleBytes);
  return {.rowBytes = bytes,
          .rows = {findRow(warp.getBlock(), lane, address, 0, bytes)}};
}

TensorMap BulkCopy::readMap(Warp &warp, unsigned lane) const {
  uint64_t address = computeAddress(warp, global, lane);
  TensorMap map = findTensorMap(warp.getBlock(), lane, address);
  auto refuse = [&](auto... parts) {
    failInLane(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, parts...);
  };
  if (map.signature != TensorMap::validSignature)
    refuse("there is no tensor map at ", toHex(address));
  if (map.rank != coordinates.size())
    refuse("the tensor map has rank ", unsigned(map.rank));
  if (addsFloats && !map.holdsFloats)
    refuse("unsupported reduction: the tensor is not of f32");
  if (map.boxExtents[0] * map.elementBytes < map.swizzleBytes)
    refuse("unsupported box: it is narrower than its swizzle");
  return map;
}

Box BulkCopy::findBox(Warp &warp, unsigned lane) const {
  TensorMap map = readMap(warp, lane);
  TensorMap::Corner corner = {};
  uint64_t rowCount = map.countBoxRows();
  for (unsigned axis = 0; axis < map.rank; ++axis) {
    corner[axis] = warp.getLanes<int32_t>(coordinates[axis])[lane];
    if (corner[axis] < 0 && !isLoad)
      failInLane(lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "a store cannot start at the negative coordinate ",
                 corner[axis]);
  }
  if (corner[0] * map.elementBytes % granuleBytes)
    failInLane(lane, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned box: element ",
               corner[0], " is not at a multiple of ", granuleBytes, " bytes");

  Box box{uint32_t(map.boxExtents[0] * map.elementBytes), map.swizzleBytes,
          std::byte(map.fillsWithNaN ? poisonByte : 0)};
  // Before the rows take the host's memory.
  findShared(warp, shared, lane, rowCount * box.rowBytes, boxAlignment);
  box.rows.resize(rowCount);
  map.forEachRow(corner, [&](uint32_t row, uint64_t address, uint32_t first,
                             uint32_t size) {
    box.rows[row] = findRow(warp.getBlock(), lane, address, first, size);
  });
  return box;
}

static SharedMemory::AsyncAgent startCopy(Warp &warp, unsigned lane,
                                          unsigned actor) {
  Ordering &ordering = warp.getBlock().ordering;
  return {{ordering.tick(), warp.getLine(), actor},
          warp.getAgent(lane),
          ordering.getClock(warp.getIndex(), 1u << lane)};
}

// A swizzle acts on addresses, and with this it can act on offsets.
static_assert(SharedMemory::firstAddress % 1024 == 0);

/// Swizzles an offset. That can move it beyond a box that ends within 128
/// bytes.
static uint32_t placeGranule(const SharedMemory &memory, const Box &box,
                             uint32_t offset) {
  offset = swizzle(offset, box.swizzleBytes);
  if (offset + granuleBytes > memory.getSize())
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "the swizzled box is out of range");
  return offset;
}

void BulkCopy::load(Warp &warp, unsigned lane, const Box &box,
                    uint32_t offset) const {
  Block &block = warp.getBlock();
  MBarrier &signalled = block.mbarriers.get(
      warp.getAgent(lane),
      findShared(warp, barrier, lane, MBarrierTable::objectBytes,
                 MBarrierTable::objectBytes));
  SharedMemory::AsyncAgent agent = startCopy(warp, lane, signalled.getActor());
  std::vector<std::byte> data;
  for (const Box::Row &row : box.rows) {
    data.assign(box.rowBytes, box.filler);
    std::copy_n(row.global, row.size, &data[row.first]);
    for (uint32_t i = 0; i < box.rowBytes; i += granuleBytes)
      block.shared.writeAsync(
          agent, placeGranule(block.shared, box, offset + i), &data[i]);
    offset += box.rowBytes;
  }
  signalled.addCopy(agent.stamp, box.rows.size() * box.rowBytes);
  block.noteProgress();
}

void BulkCopy::store(Warp &warp, unsigned lane, const Box &box,
                     uint32_t offset) const {
  SharedMemory &memory = warp.getBlock().shared;
  SharedMemory::AsyncAgent agent =
      startCopy(warp, lane, Clock::BulkStores + warp.getIndex());
  BulkStoreQueue::Store pending{agent.stamp, lane, addsFloats};
  pending.data.resize(box.rows.size() * box.rowBytes);
  for (uint32_t i = 0; i < pending.data.size(); i += granuleBytes)
    std::memcpy(&pending.data[i],
                memory.readAsync(agent, placeGranule(memory, box, offset + i)),
                granuleBytes);
  for (uint32_t i = 0; i < box.rows.size(); ++i)
    if (const Box::Row &row = box.rows[i]; row.size)
      pending.pieces.push_back(
          {row.global, i * box.rowBytes + row.first, row.size});
  warp.bulkStores.add(std::move(pending));
}

void BulkCopy::operator()(Warp &warp, LaneMask lanes) const {
  forEachBit(lanes, [&](unsigned lane) {
    Box box = coordinates.empty() ? findRange(warp, lane) : findBox(warp, lane);
    uint32_t offset = findShared(warp, shared, lane,
                                 box.rows.size() * box.rowBytes, granuleBytes);
    if (isLoad)
      load(warp, lane, box, offset);
    else
      store(warp, lane, box, offset);
  });
}

static void decodeBulkTransfer(Decoder &decoder) {
  BulkCopy copy;
  bool namesBlock = decoder.has("shared::cta");
  Space to = decoder.takeSpace(), from = decoder.takeSpace();
  copy.isLoad = to == Space::Shared && from == Space::Global;
  if (!copy.isLoad && (to != Space::Global || from != Space::Shared))
    decoder.refuse("it must copy between global and shared memory");
  if (copy.isLoad && namesBlock)
    decoder.requireVersion(86);
  decoder.require(
      {copy.isLoad ? "mbarrier::complete_tx::bytes" : "bulk_group"});

  size_t globalIndex = copy.isLoad ? 1 : 0, next = 2;
  copy.shared = decoder.bindAddress(1 - globalIndex, Space::Shared);
  copy.global = decoder.bindAddress(globalIndex, Space::Global);
  if (decoder.take("tensor")) {
    std::string_view rank = decoder.takeAny({"1d", "2d", "3d", "4d", "5d"});
    if (rank.empty())
      decoder.refuse("expected a rank");
    decoder.take("tile");
    copy.coordinates = decoder.bindCoordinates(globalIndex, rank[0] - '0');
  } else {
    copy.size = decoder.bindSource(next++, types::b32);
  }
  if (copy.isLoad)
    copy.barrier = decoder.bindAddress(next++, Space::Shared);
  if (decoder.take("L2::cache_hint"))
    decoder.bindSource(next, types::b64);

  copy.addsFloats = !copy.isLoad && decoder.take("reduce");
  if (copy.addsFloats) {
    decoder.require({"add"});
    if (copy.coordinates.empty())
      decoder.require({"f32"});
    decoder.builder.kernel.hasAtomics = true;
  }
  decoder.emit(std::move(copy));
}

static void decodeWait(Decoder &decoder) {
  bool isOnlyForReads = decoder.take("read");
  unsigned pendingGroups = decoder.getImmediate(0);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    Ordering &ordering = warp.getBlock().ordering;
    std::optional<uint32_t> oldest =
        warp.bulkStores.wait(lanes, pendingGroups, isOnlyForReads);
    ordering.acquire(warp.getIndex(), warp.withExitedLanes(lanes),
                     Clock::BulkStores + warp.getIndex(),
                     oldest.value_or(ordering.tick()));
  });
}

bool decodeBulkCopy(Decoder &decoder) {
  if (decoder.getName() == "prefetch" && decoder.take("tensormap")) {
    decoder.requireTarget(90);
    decoder.bindAddress(0, decoder.takeSpace());
    return true;
  }
  if (decoder.getName() != "cp" || !decoder.take("bulk"))
    return false;
  decoder.requireTarget(90);
  decoder.requireVersion(80);
  decoder.require({"async"});
  if (decoder.take("commit_group"))
    decoder.emit(
        [](Warp &warp, LaneMask lanes) { warp.bulkStores.commit(lanes); });
  else if (decoder.take("wait_group"))
    decodeWait(decoder);
  else
    decodeBulkTransfer(decoder);
  return true;
}

} // namespace attn::sim
