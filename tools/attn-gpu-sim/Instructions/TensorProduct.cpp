//===- TensorProduct.cpp - tcgen05.mma and tcgen05.commit -----------------===//
//
// One thread multiplies A (128 x K) by B (K x N) into tensor memory, where K
// spans 32 bytes.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Matrix.h"
#include "Instructions/SharedOperand.h"
#include "Support/Float16.h"
#include "Support/Float8.h"

#include <cstring>

namespace attn::sim {

static constexpr unsigned depthBytes = 32, maxExtent = 256;

namespace {

/// What the instruction's descriptor says.
struct Shape {
  Shape(uint32_t bits, bool hasEightBits, bool hasTensorA)
      : rows((bits >> 24 & 31) << 4), columns((bits >> 17 & 63) << 3),
        format(bits >> 7 & 7), transposesA(bits >> 15 & 1),
        transposesB(bits >> 16 & 1) {
    constexpr uint32_t known = 0x1F7F9FB0, sumsInF32 = 1 << 4;
    if (bits & ~known || (bits & 3 << 4) != sumsInF32 ||
        format != (bits >> 10 & 7) || format > !hasEightBits || rows != 128)
      fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported instruction descriptor ",
           toHex(bits));
    unsigned step = hasTensorA || (hasEightBits && transposesB) ? 16 : 8;
    if (columns == 0 || columns > maxExtent || columns % step)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "N must be a multiple of ", step,
           " up to 256, and not ", columns);
    if (hasTensorA && transposesA)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
           "A cannot be transposed in tensor memory");
  }

  unsigned rows, columns, format;
  bool transposesA, transposesB;
};

/// An operand, with a row for each k.
template <typename Element>
struct Operands {
  static constexpr unsigned depth = depthBytes / sizeof(Element);

  void read(Block &block, const SharedMemory::AsyncAgent &agent, uint64_t bits,
            bool isTransposed, unsigned extent) {
    if ((bits >> 46 & 7) != 1)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the bits 46 to 48 of descriptor ",
           toHex(bits), " must be 1");
    if (bits >> 52 & 1 || bits >> 61 & 1)
      fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported mode in descriptor ",
           toHex(bits));
    SharedOperand operand(bits, isTransposed);
    constexpr unsigned run = SharedMemory::granuleBytes / sizeof(Element);
    unsigned across = isTransposed ? run : matrixSide,
             down = isTransposed ? matrixSide : run;
    for (unsigned strip = 0; strip < extent / across; ++strip)
      for (unsigned part = 0; part < depth / down; ++part)
        for (unsigned row = 0; row < matrixSide; ++row) {
          const auto *elements = reinterpret_cast<const Element *>(
              operand.readRow(block.shared, agent, strip, part, row));
          for (unsigned i = 0; i < run; ++i)
            (isTransposed ? values[part * down + row][strip * across + i]
                          : values[part * down + i][strip * across + row]) =
                elements[i];
        }
  }

  void read(TensorMemory &memory, TensorMemory::Range range) {
    for (unsigned row = 0; row < range.lanes; ++row)
      for (unsigned k = 0; k < depth; ++k)
        values[k][row] = reinterpret_cast<const Element *>(memory.getLane(row) +
                                                           range.column)[k];
  }

  /// The spare ones keep a column out of a single set of the host's cache.
  float values[depth][maxExtent + 16];
};

struct TensorProduct {
  TensorMemory::Range locate(Warp &warp, unsigned lane, const Address &address,
                             unsigned columns) const {
    uint32_t first = computeAddress(warp, address, lane);
    if (first >> 16)
      failInLane(lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                 "a product of 128 rows starts at lane 0, and not ",
                 first >> 16);
    return {0, TensorMemory::laneCount, first, columns};
  }

  template <typename Element>
  void execute(Warp &warp, unsigned lane, Shape shape) const {
    Block &block = warp.getBlock();
    TensorMemory &memory = block.tensorMemory;
    block.countTensorCoreOperations(shape.rows / 16 * shape.columns / 8);
    TensorMemory::Range result = locate(warp, lane, d, shape.columns);
    TensorMemory::Product product{
        warp.getIndex(),       lane,
        warp.getLine(),        memory.getActor(warp.getIndex(), lane),
        block.ordering.tick(), uint64_t(shape.columns) << 32 | result.column};
    SharedMemory::AsyncAgent agent{
        {product.time, product.line, product.actor},
        warp.getAgent(lane),
        block.ordering.getClock(warp.getIndex(), 1u << lane)};

    Operands<Element> left, right;
    if (tensorA) {
      TensorMemory::Range range = locate(warp, lane, *tensorA, depthBytes / 4);
      memory.accessByProduct(product, range, /*isWrite=*/false);
      left.read(memory, range);
    } else {
      left.read(block, agent, warp.getLanes<uint64_t>(a)[lane],
                shape.transposesA, shape.rows);
    }
    right.read(block, agent, warp.getLanes<uint64_t>(b)[lane],
               shape.transposesB, shape.columns);
    memory.accessByProduct(product, result, /*isWrite=*/true);

    bool accumulates = warp.getPredicate(keepsD) >> lane & 1;
    for (unsigned row = 0; row < shape.rows; ++row) {
      float *__restrict sums =
          reinterpret_cast<float *>(memory.getLane(row)) + result.column;
      for (unsigned column = 0; column < shape.columns; ++column) {
        float sum = accumulates ? sums[column] : 0;
#pragma GCC unroll 32
        for (unsigned k = 0; k < left.depth; ++k)
          sum += left.values[k][row] * right.values[k][column];
        sums[column] = sum;
      }
    }
  }

  void operator()(Warp &warp, LaneMask lanes) const {
    warp.getBlock().shared.productWait = "commit";
    forEachBit(lanes, [&](unsigned lane) {
      Shape shape(warp.getLanes<uint32_t>(instruction)[lane], hasEightBits,
                  tensorA.has_value());
      if (hasEightBits)
        execute<E4M3>(warp, lane, shape);
      else if (shape.format == 0)
        execute<Half>(warp, lane, shape);
      else
        execute<BFloat>(warp, lane, shape);
    });
  }

  bool hasEightBits;
  Address d;
  std::optional<Address> tensorA;
  Slot a, b, instruction, keepsD;
};

} // namespace

static void decodeProduct(Decoder &decoder) {
  TensorProduct product{};
  product.hasEightBits = decoder.take("kind::f8f6f4");
  if (!product.hasEightBits)
    decoder.require({"kind::f16"});
  product.d = bindTensorAddress(decoder, 0);
  if (decoder.getOperand(1).kind == Operand::Memory)
    product.tensorA = bindTensorAddress(decoder, 1);
  else
    product.a = decoder.bindSource(1, types::b64);
  product.b = decoder.bindSource(2, types::b64);
  product.instruction = decoder.bindSource(3, types::b32);
  product.keepsD = decoder.bindSource(4, types::pred);
  decoder.emit(product);
}

/// The products are done already, so it arrives at once. Only who waits for the
/// barrier learns of that.
static void decodeCommit(Decoder &decoder) {
  decoder.require({"mbarrier::arrive::one", "b64"});
  Address address = decoder.bindAddress(0, decoder.takeSpace());
  // Triton passes an address of shared memory in 64 bits, and names no space.
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    Block &block = warp.getBlock();
    forEachBit(lanes, [&](unsigned lane) {
      Address place = address;
      if (computeAddress(warp, address, lane) <= UINT32_MAX)
        place.space = Space::Shared;
      MBarrier &barrier = block.mbarriers.get(
          warp.getAgent(lane),
          findShared(warp, place, lane, MBarrierTable::objectBytes,
                     MBarrierTable::objectBytes));
      Clock &clock = barrier.getOpenClock();
      block.ordering.release(warp.getIndex(), 1u << lane, clock);
      clock[block.tensorMemory.getActor(warp.getIndex(), lane)] =
          block.ordering.tick();
      barrier.arrive(1);
    });
    block.noteProgress();
  });
}

bool decodeTensorProduct(Decoder &decoder) {
  if (decoder.getName() != "tcgen05" ||
      !(decoder.has("mma") || decoder.has("commit")))
    return false;
  decoder.requireAnyTarget({"sm_100a", "sm_103a"});
  decoder.require({"cta_group::1"});
  decoder.takeAny({"mma", "commit"}) == "mma" ? decodeProduct(decoder)
                                              : decodeCommit(decoder);
  return true;
}

} // namespace attn::sim
