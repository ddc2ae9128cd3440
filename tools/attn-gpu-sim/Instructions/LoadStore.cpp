//===- LoadStore.cpp - ld and st ------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

namespace attn::sim {

template <typename T>
static T readAs(const std::byte *bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

template <typename T>
static void load(Warp &warp, LaneMask lanes, const Address &address,
                 std::span<const Slot> results) {
  // All lanes read a kernel's parameter at one address, and every block does.
  bool isUniform = address.space == Space::Parameter && address.isConstant;
  MemoryAccess access(warp, address, isUniform ? lanes & -lanes : lanes,
                      sizeof(T) * results.size());
  if (isUniform) {
    const std::byte *bytes = access.read(std::countr_zero(lanes));
    for (size_t i = 0; i < results.size(); ++i)
      warp.broadcast(results[i], lanes,
                     toWord(readAs<T>(bytes + i * sizeof(T))));
    return;
  }
  forEachBit(lanes, [&](unsigned lane) {
    const std::byte *bytes = access.read(lane);
    for (size_t i = 0; i < results.size(); ++i)
      warp.getLanes<Word<T>>(results[i])[lane] =
          toWord(readAs<T>(bytes + i * sizeof(T)));
  });
}

template <typename T>
static void store(Warp &warp, LaneMask lanes, const Address &address,
                  std::span<const Slot> sources) {
  MemoryAccess access(warp, address, lanes, sizeof(T) * sources.size());
  forEachBit(lanes, [&](unsigned lane) {
    T values[maxAccessBytes / sizeof(T)];
    for (size_t i = 0; i < sources.size(); ++i)
      values[i] = LaneReader<T>(warp, sources[i])[lane];
    access.write(lane, reinterpret_cast<const std::byte *>(values));
  });
}

bool decodeLoadStore(Decoder &decoder) {
  if (!decoder.isAnyOf({"ld", "st"}))
    return false;
  bool isLoad = decoder.getName() == "ld";
  takeMemoryHints(decoder);
  Space space = decoder.takeSpace();
  if (isLoad && space == Space::Global)
    decoder.take("nc");
  unsigned count = decoder.takeVectorSize();
  Type type = decoder.takeType();
  if (unsigned bytes = count * type.getBytes(); bytes > 16) {
    if (bytes > maxAccessBytes || space != Space::Global)
      decoder.refuse("the vector is too wide");
    decoder.requireTarget(100);
  }

  Address address = decoder.bindAddress(isLoad ? 1 : 0, space);
  std::vector<Slot> slots = isLoad ? decoder.bindResults(0, type, count)
                                   : decoder.bindSources(1, type, count);
  // A type matters only for its size, and for the sign of a narrow load.
  bool extendsSign = type.kind == Type::Signed && type.getBits() < 32;
  Type stored{extendsSign ? Type::Signed : Type::Bits, uint8_t(type.getBits())};
  dispatch<uint8_t, int8_t, uint16_t, int16_t, uint32_t, uint64_t>(
      decoder, stored, [&]<typename T>(T) {
        auto transfer = isLoad ? load<T> : store<T>;
        decoder.emit([=](Warp &warp, LaneMask lanes) {
          transfer(warp, lanes, address, slots);
        });
      });
  return true;
}

} // namespace attn::sim
