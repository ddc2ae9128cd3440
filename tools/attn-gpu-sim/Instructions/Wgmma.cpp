//===- Wgmma.cpp - wgmma --------------------------------------------------===//
//
// D (64xN) = A (64x16) B (16xN) + D, by the four warps of a warpgroup. Each has
// 16 rows, and holds A and every 8 columns of D as for mma.sync. The last warp
// to come does the work of all, so a wait in any of them covers the shared
// operands.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"
#include "Instructions/Matrix.h"
#include "Instructions/SharedOperand.h"
#include "Support/Float8.h"

namespace attn::sim {

static constexpr unsigned depth = 16, maxColumns = 256;
static constexpr unsigned rowsPerWarp = 16;

namespace {

using Octet = float __attribute__((vector_size(8 * sizeof(float))));
using Quartet = float __attribute__((vector_size(4 * sizeof(float))));
/// Eight rows of A or eight columns of B, for each k.
using Strip = std::array<Octet, depth>;

/// Returns half `half` of k for strip `strip`, with a row for each k.
Matrix read(const SharedOperand &operand, SharedMemory &memory,
            const SharedMemory::AsyncAgent &agent, unsigned strip,
            unsigned half) {
  Matrix matrix;
  for (unsigned row = 0; row < matrixSide; ++row)
    std::memcpy(&matrix[row], operand.readRow(memory, agent, strip, half, row),
                sizeof(matrix[row]));
  return operand.isTransposed ? matrix : transpose(matrix);
}

/// Eight-bit operands lie like those of 16 bits, with two terms in each place.
template <unsigned Term>
struct OneOfTwo {
  operator float() const { return terms[Term]; }
  E4M3 terms[2];
};

struct Wgmma {
  /// `getHalf` returns the matrix for the lower or the upper half of k.
  template <typename Element, typename GetHalf>
  static Strip widen(GetHalf getHalf) {
    std::array<Matrix, 2> halves = {getHalf(0), getHalf(1)};
    auto elements =
        std::bit_cast<std::array<Element, depth * matrixSide>>(halves);
    std::array<float, depth * matrixSide> values;
    for (unsigned i = 0; i < values.size(); ++i)
      values[i] = elements[i];
    return std::bit_cast<Strip>(values);
  }

  static SharedOperand getDescriptor(std::span<Warp> warps, Slot slot,
                                     bool isTransposed) {
    uint64_t bits = *warps[0].getLanes<uint64_t>(slot), differences = 0;
    for (Warp &warp : warps)
      for (uint64_t other : *warp.getLanes<PerLane<uint64_t>>(slot))
        differences |= bits ^ other;
    if (differences)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
           "the threads of the warpgroup disagree on a descriptor");
    return {bits, isTransposed};
  }

  /// An operand must be ready for all four warps.
  static SharedMemory::AsyncAgent start(std::span<Warp> warps) {
    Ordering &ordering = warps[0].getBlock().ordering;
    unsigned first = warps[0].getIndex();
    SharedMemory::AsyncAgent agent{{ordering.tick(), warps[0].getLine(),
                                    Clock::Wgmma + first / warpsPerGroup},
                                   warps[0].getAgent(),
                                   ordering.getClock(first)};
    agent.issuer.isCollective = true;
    for (Warp &warp : warps.subspan(1))
      agent.clock.intersect(ordering.getClock(warp.getIndex()));
    return agent;
  }

  /// Updates the eight rows of the warp's accumulator that `left` holds. The
  /// strips of `right` have their even columns first.
  void multiply(Warp &warp, unsigned half, const Strip &left,
                const Strip *right, bool accumulates) const {
    // A register is four vectors, each of two rows by four columns.
    Octet spread[depth][4];
    for (unsigned k = 0; k < depth; ++k) {
      Octet a = left[k] * sign;
      spread[k][0] = __builtin_shufflevector(a, a, 0, 0, 0, 0, 1, 1, 1, 1);
      spread[k][1] = __builtin_shufflevector(a, a, 2, 2, 2, 2, 3, 3, 3, 3);
      spread[k][2] = __builtin_shufflevector(a, a, 4, 4, 4, 4, 5, 5, 5, 5);
      spread[k][3] = __builtin_shufflevector(a, a, 6, 6, 6, 6, 7, 7, 7, 7);
    }
    for (unsigned strip = 0; strip < d.size() / 4; ++strip) {
      Octet *registers[] = {warp.getLanes<Octet>(d[4 * strip + 2 * half]),
                            warp.getLanes<Octet>(d[4 * strip + 2 * half + 1])};
      Octet sums[2][4];
      for (unsigned j = 0; j < 2; ++j)
        for (unsigned part = 0; part < 4; ++part)
          sums[j][part] = accumulates ? registers[j][part] : Octet{};
      const auto *columns = reinterpret_cast<const Quartet *>(&right[strip]);
      // Unrolled in full, this would keep `spread` in registers and spill.
#pragma GCC unroll 2
      for (unsigned k = 0; k < depth; ++k)
        for (unsigned j = 0; j < 2; ++j) {
          Quartet b = columns[2 * k + j];
          Octet twice = __builtin_shufflevector(b, b, 0, 1, 2, 3, 0, 1, 2, 3);
          for (unsigned part = 0; part < 4; ++part)
            sums[j][part] += spread[k][part] * twice;
        }
      for (unsigned j = 0; j < 2; ++j)
        for (unsigned part = 0; part < 4; ++part)
          registers[j][part] = sums[j][part];
    }
  }

  /// Hopper keeps 13 bits of the fraction of a sum of eight-bit products. That
  /// is a model from published measurements, since the manual leaves it open.
  void executeEightBits(std::span<Warp> warps) const {
    execute<OneOfTwo<0>>(warps);
    execute<OneOfTwo<1>, /*IsSecond=*/true>(warps);
    for (Warp &warp : warps)
      for (Slot slot : d)
        for (uint32_t &bits : *warp.getLanes<PerLane<uint32_t>>(slot))
          bits &= ~0u << 10;
  }

  template <typename Element, bool IsSecond = false>
  void execute(std::span<Warp> warps) const {
    Block &block = warps[0].getBlock();
    unsigned strips = d.size() / 4;
    if (!IsSecond)
      block.countTensorCoreOperations(warpsPerGroup * strips);
    SharedMemory::AsyncAgent agent = start(warps);
    auto readStrip = [&](const SharedOperand &descriptor, unsigned strip) {
      return widen<Element>([&](unsigned half) {
        return read(descriptor, block.shared, agent, strip, half);
      });
    };

    SharedOperand rightPlace = getDescriptor(warps, b, transposesB);
    Strip right[maxColumns / matrixSide];
    for (unsigned strip = 0; strip < strips; ++strip) {
      right[strip] = readStrip(rightPlace, strip);
      for (Octet &x : right[strip])
        x = __builtin_shufflevector(x, x, 0, 2, 4, 6, 1, 3, 5, 7);
    }

    std::optional<SharedOperand> leftPlace;
    if (a.size() == 1)
      leftPlace = getDescriptor(warps, a[0], transposesA);
    LaneMask accumulates = warps[0].getPredicate(scaleD);
    for (unsigned strip = 0; strip < warpsPerGroup * rowsPerWarp / matrixSide;
         ++strip) {
      Warp &warp = warps[strip / 2];
      if (warp.getPredicate(scaleD) != (accumulates ? allLanes : 0))
        fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
             "the threads of the warpgroup disagree on scale-d");
      auto readRegister = [&](unsigned half) {
        return transpose(*warp.getLanes<Matrix>(a[strip % 2 + 2 * half]));
      };
      multiply(warp, strip % 2,
               leftPlace ? readStrip(*leftPlace, strip)
                         : widen<Element>(readRegister),
               right, IsSecond || accumulates);
    }
  }

  void operator()(Warp &warp, LaneMask lanes) const {
    if (!warp.convergeFully(lanes))
      return;
    warp.wgmma.issue(watchedD, watchedA, warp.getLine());
    if (std::span<Warp> warps = warp.getBlock().gatherWarpgroup(warp);
        !warps.empty())
      (this->*run)(warps);
  }

  void (Wgmma::*run)(std::span<Warp>) const = nullptr;
  /// A is a descriptor or four registers.
  std::vector<Slot> a, d;
  std::vector<Watch> watchedA, watchedD;
  Slot b = 0, scaleD = 0;
  float sign = 1;
  bool transposesA = false, transposesB = false;
};

} // namespace

static unsigned takeColumns(Decoder &decoder, const std::string &depth) {
  for (unsigned columns = matrixSide; columns <= maxColumns;
       columns += matrixSide)
    if (decoder.take("m64n" + std::to_string(columns) + depth))
      return columns;
  decoder.refuse("expected the shape m64nN" + depth);
}

static int64_t getChoice(Decoder &decoder, size_t index, int64_t otherThanOne) {
  auto value = int64_t(decoder.getImmediate(index));
  if (value != 1 && value != otherThanOne)
    decoder.refuse(
        concat("operand ", index, " must be ", otherThanOne, " or 1"));
  return value;
}

static void decodeProduct(Decoder &decoder) {
  Wgmma wgmma;
  bool hasEightBits = decoder.take("e4m3");
  unsigned columns = takeColumns(decoder, hasEightBits ? "k32" : "k16");
  if (hasEightBits) {
    decoder.require({"e4m3"});
    wgmma.run = &Wgmma::executeEightBits;
  } else {
    Type element = decoder.takeType();
    if (decoder.takeType() != element)
      decoder.refuse("A and B differ in type");
    dispatch<Half, BFloat>(decoder, element, [&]<typename Element>(Element) {
      wgmma.run = &Wgmma::execute<Element>;
    });
  }
  wgmma.d = decoder.bindResults(0, types::f32, columns / 2);
  wgmma.watchedD = decoder.takeWatches();
  bool isInRegisters = decoder.getOperand(1).kind == Operand::List;
  wgmma.a = isInRegisters ? decoder.bindSources(1, types::b32, 4)
                          : decoder.bindSources(1, types::b64, 1);
  wgmma.watchedA = decoder.takeWatches();
  wgmma.b = decoder.bindSource(2, types::b64);
  wgmma.scaleD = decoder.bindSource(3, types::pred);
  wgmma.sign = getChoice(decoder, 4, -1) * getChoice(decoder, 5, -1);
  if (!hasEightBits) {
    wgmma.transposesA = !isInRegisters && getChoice(decoder, 6, 0);
    wgmma.transposesB = getChoice(decoder, isInRegisters ? 6 : 7, 0);
  }
  decoder.emit(std::move(wgmma));
}

template <typename Step>
static void emitForWholeWarp(Decoder &decoder, Step step) {
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    if (warp.convergeFully(lanes))
      step(warp, warp.getBlock().ordering);
  });
}

bool decodeWgmma(Decoder &decoder) {
  if (decoder.getName() != "wgmma")
    return false;
  decoder.requireAnyTarget({"sm_90a"});
  decoder.require({"sync", "aligned"});
  if (decoder.take("fence")) {
    emitForWholeWarp(decoder,
                     [](Warp &warp, Ordering &) { warp.wgmma.fence(); });
  } else if (decoder.take("commit_group")) {
    emitForWholeWarp(decoder, [](Warp &warp, Ordering &ordering) {
      warp.wgmma.commit(ordering.tick());
    });
  } else if (decoder.take("wait_group")) {
    unsigned pendingGroups = decoder.getImmediate(0);
    emitForWholeWarp(decoder, [=](Warp &warp, Ordering &ordering) {
      if (std::optional<uint32_t> time = warp.wgmma.wait(pendingGroups))
        ordering.acquire(warp.getIndex(), allLanes,
                         Clock::Wgmma + warp.getIndex() / warpsPerGroup, *time);
    });
  } else {
    decoder.require({"mma_async", "f32"});
    decodeProduct(decoder);
  }
  return true;
}

} // namespace attn::sim
