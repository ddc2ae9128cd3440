//===- Block.cpp - The part of a product that a thread computes at a time -===//

#include "Device/Cpu/Products/Block.h"
#include "Device/Cpu/Products/Words.h"

#include <algorithm>

namespace attn::runtime::ATTN_LEVEL_NAMESPACE {
namespace {

constexpr int64_t cacheLine = 64;

/// Fetches some runs of memory into the cache, a line at a time.
struct Prefetcher {
  void advance() {
    if (runs <= 0)
      return;
    __builtin_prefetch(start + offset, /*rw=*/0, /*locality=*/2);
    offset += cacheLine;
    if (offset >= bytes) {
      offset = 0;
      start += stride;
      --runs;
    }
  }

  const char *start;
  int64_t runs, bytes, stride, offset = 0;
};

template <typename Format>
class Product {
  using Stored = typename Format::Stored;
  using Sum = typename Format::Sum;
  using Vector = typename Format::Vector;
  static constexpr int lanes = Format::lanes, terms = Format::terms;

  /// The words of depth that are packed at a time.
  static constexpr int64_t chunk = 256, chunkOfFew = 4096;
  static constexpr int64_t group = ProductBlock::groupLines,
                           stripLines = stripVectors * lanes;
  /// Of each of few lines, at a time.
  static constexpr int mostDotProducts = 4;
  /// Few lines are in bundles, which share each vector of the others.
  static constexpr int mostInBundle = 4;

public:
  Product(const ProductBlock &block, void *scratch)
      : block(block), sums(static_cast<Sum *>(scratch)) {}

  void run() {
    if (block.first.count > ProductBlock::fewLines)
      return multiplyMany();
    bundles = ceilDiv(block.first.count, mostInBundle);
    unroll<mostInBundle>([&]<int I>() {
      if (ceilDiv(block.first.count, bundles) == I + 1)
        multiplyFew<I + 1>();
    });
  }

private:
  /// A rectangle of an operand. `depth` counts elements.
  struct Part {
    const Stored *at(int64_t line, int64_t k) const {
      return data + line * lineStride + k * depthStride;
    }
    int64_t countWords() const { return (depth + terms - 1) / terms; }

    Vector loadAlong(int64_t line, int64_t word) const {
      return Format::loadAlong(data + line * lineStride + word * terms,
                               depth - word * terms);
    }
    Vector loadAcross(int64_t line, int64_t word) const {
      return Format::loadAcross(data + line + word * terms * depthStride,
                                count - line, depthStride,
                                depth - word * terms);
    }

    Prefetcher prefetch() const {
      constexpr int64_t size = sizeof(Stored);
      const auto *start = reinterpret_cast<const char *>(data);
      return depthStride == 1
                 ? Prefetcher{start, count, depth * size, lineStride * size}
                 : Prefetcher{start, depth, count * size, depthStride * size};
    }

    const Stored *data;
    int64_t count, depth, lineStride, depthStride;
  };

  Part cut(const Lines &lines, int64_t line, int64_t count, int64_t k,
           int64_t words) const {
    return {static_cast<const Stored *>(lines.data) + line * lines.lineStride +
                k * lines.depthStride,
            std::min(count, lines.count - line),
            std::min(words * terms, block.depth - k), lines.lineStride,
            lines.depthStride};
  }

  static Vector &getVector(Sum *place) {
    return *reinterpret_cast<Vector *>(place);
  }

  /// Fills rows of whole vectors, which are `stride` apart, with `read(row,
  /// column)`. If `isTransposed`, that takes the column first.
  [[gnu::always_inline]] static void fill(Sum *place, int64_t stride,
                                          int64_t rows, int64_t columns,
                                          bool isTransposed, auto read) {
    if (!isTransposed) {
      for (int64_t row = 0; row < rows; ++row)
        for (int64_t column = 0; column < columns; column += lanes)
          getVector(place + row * stride + column) = read(row, column);
      return;
    }
    for (int64_t column = 0; column < columns; column += lanes)
      for (int64_t row = 0; row < rows; row += lanes) {
        Vector square[lanes];
#pragma GCC unroll 16
        for (int lane = 0; lane < lanes; ++lane)
          square[lane] =
              column + lane < columns ? read(column + lane, row) : Vector{};
        transpose(square);
#pragma GCC unroll 16
        for (int lane = 0; lane < lanes; ++lane)
          getVector(place + (row + lane) * stride + column) = square[lane];
      }
  }

  /// Copies words so that those of a line are neighbours, or else those at one
  /// depth. It may write up to a whole square of vectors.
  static void pack(Part part, Sum *place, int64_t stride, bool isByLine) {
    int64_t rows = isByLine ? part.count : part.countWords(),
            columns = isByLine ? part.countWords() : part.count;
    if (part.depthStride == 1)
      fill(place, stride, rows, columns, !isByLine,
           [=](int64_t line, int64_t k) { return part.loadAlong(line, k); });
    else
      fill(place, stride, rows, columns, isByLine,
           [=](int64_t k, int64_t line) { return part.loadAcross(line, k); });
  }

  /// Multiplies a strip of packed first lines by some packed second ones. The
  /// sums stay in registers.
  template <int Vectors, int Scalars>
  [[gnu::noinline]] void multiplyTile(Sum *strip, const Sum *scalars,
                                      int64_t words, Sum *place, bool adds) {
    constexpr int64_t run = cacheLine / sizeof(Sum);
    Vector tile[Scalars][Vectors] = {};
    for (int64_t first = 0; first < words; first += run) {
      for (int line = 0; line < Scalars && next.runs > 0; ++line)
        next.advance();
#pragma GCC unroll 2
      for (int64_t k = first; k < std::min(first + run, words); ++k) {
        Vector column[Vectors];
        unroll<Vectors>([&]<int V>() {
          column[V] = getVector(strip + (k * Vectors + V) * lanes);
        });
        unroll<Scalars * Vectors>([&]<int I>() {
          Vector &sum = tile[I / Vectors][I % Vectors];
          sum = Format::multiplyAdd(
              column[I % Vectors],
              Format::broadcast(scalars + I / Vectors * scalarStride + k), sum);
        });
      }
    }
    unroll<Scalars * Vectors>([&]<int I>() {
      Vector &sum =
          getVector(place + I / Vectors * sumStride + I % Vectors * lanes);
      sum = (adds ? sum : Vector{}) + tile[I / Vectors][I % Vectors];
    });
  }

  template <int Vectors = stripVectors>
  void multiplyStrip(Sum *strip, int64_t lines, const Sum *scalars,
                     int64_t count, int64_t words, Sum *place, bool adds) {
    if constexpr (Vectors > 1)
      if (lines <= int64_t{Vectors - 1} * lanes)
        return multiplyStrip<Vectors - 1>(strip, lines, scalars, count, words,
                                          place, adds);
    constexpr int step = std::min(6 * stripVectors / Vectors, 12);
    for (int64_t line = 0; line < count; line += step)
      multiplyTile<Vectors, step>(strip, scalars + line * scalarStride, words,
                                  place + line * sumStride, adds);
  }

  void multiplyMany() {
    int64_t width = block.first.count, height = block.second.count;
    sumStride = roundUp(width, lanes);
    Sum *strips = sums + sumStride * roundUp(height, group),
        *scalars = strips + sumStride * chunk;
    for (int64_t k = 0; k < block.depth; k += chunk * terms) {
      for (int64_t line = 0; line < width; line += stripLines) {
        Part part = cut(block.first, line, stripLines, k, chunk);
        pack(part, strips + line * chunk, roundUp(part.count, lanes),
             /*isByLine=*/false);
      }
      for (int64_t first = 0; first < height; first += group) {
        Part part = cut(block.second, first, group, k, chunk);
        int64_t words = part.countWords();
        pack(part, scalars, scalarStride, /*isByLine=*/true);
        // The last tile reads these too, and subnormals would slow it down.
        for (int64_t line = part.count; line < group; ++line)
          std::fill_n(scalars + line * scalarStride, words, Sum(0));
        if (first + group < height)
          next = cut(block.second, first + group, group, k, chunk).prefetch();
        else if (k + chunk * terms < block.depth)
          next =
              cut(block.second, 0, group, k + chunk * terms, chunk).prefetch();
        for (int64_t line = 0; line < width; line += stripLines)
          multiplyStrip(strips + line * chunk, width - line, scalars,
                        part.count, words, sums + first * sumStride + line,
                        /*adds=*/k > 0);
      }
    }
    writeResult(height, width, block.secondStride, block.firstStride);
  }

  /// A step of decoding takes as long as reading its weights, so they are read
  /// once, where they lie, and in the order of their storage.
  template <int Few>
  void multiplyFew() {
    sumStride = roundUp(block.second.count, std::max(lanes, mostDotProducts));
    Sum *few = sums + bundles * Few * sumStride;
    std::fill(sums, few, Sum(0));
    for (int64_t k = 0; k < block.depth; k += chunkOfFew * terms) {
      Part part = cut(block.first, 0, bundles * Few, k, chunkOfFew);
      // Line by line, since a square would not fit.
      for (int line = 0; line < bundles * Few; ++line)
        for (int64_t word = 0; word < part.countWords(); word += lanes) {
          Stored gathered[lanes * terms] = {};
          for (int64_t i = 0; i < lanes * terms; ++i)
            if (line < part.count && word * terms + i < part.depth)
              gathered[i] = *part.at(line, word * terms + i);
          getVector(few + line * fewStride + word) =
              Format::loadAlong(gathered, lanes * terms);
        }
      part = cut(block.second, 0, block.second.count, k, chunkOfFew);
      part.depthStride == 1 ? addDotProducts<Few>(few, part)
                            : addMultiples<Few>(few, part);
    }
    writeResult(block.first.count, block.second.count, block.firstStride,
                block.secondStride);
  }

  /// Lines that are read together are far apart, so that each continues a long
  /// stream for the processor's own prefetcher.
  template <int Few>
  void addDotProducts(Sum *few, Part part) {
    constexpr int step = Few <= stripVectors ? mostDotProducts : 2;
    int64_t apart = ceilDiv(part.count, step);
    auto addLines = [&](int64_t first, int64_t row) {
      Sum *factors = few + row * fewStride, *own = sums + row * sumStride;
      Vector dots[step][Few] = {};
      for (int64_t word = 0; word < part.countWords(); word += lanes)
        unroll<step>([&]<int L>() {
          int64_t line = std::min(first + L * apart, part.count - 1);
          __builtin_prefetch(part.at(line + 1, 0) + word * terms);
          Vector words = part.loadAlong(line, word);
          unroll<Few>([&]<int F>() {
            dots[L][F] = Format::multiplyAdd(
                words, getVector(factors + F * fewStride + word), dots[L][F]);
          });
        });
      unroll<step * Few>([&]<int I>() {
        own[I % Few * sumStride + first + I / Few * apart] +=
            addLanes(dots[I / Few][I % Few]);
      });
    };
    for (int64_t first = 0; first < apart; ++first)
      for (int64_t row = 0; row < bundles * Few; row += Few)
        addLines(first, row);
  }

  template <int Few>
  void addMultiples(Sum *few, Part part) {
    // Rows that are a power of two apart share a set of the cache with the
    // sums.
    constexpr int step = Few == 1 ? 8 / terms : 4;
    auto addWords = [&]<int Words>(int64_t first, int64_t row) {
      Sum *factors = few + row * fewStride + first,
          *own = sums + row * sumStride;
      for (int64_t line = 0; line < part.count; line += lanes) {
        Vector total[Few] = {};
        unroll<Words>([&]<int W>() {
          for (int term = 0; term < terms; ++term)
            __builtin_prefetch(part.at(0, (first + W + step) * terms + term) +
                               line);
          Vector words = part.loadAcross(line, first + W);
          unroll<Few>([&]<int F>() {
            total[F] = Format::multiplyAdd(
                words, Format::broadcast(factors + F * fewStride + W),
                total[F]);
          });
        });
        unroll<Few>([&]<int F>() {
          getVector(own + F * sumStride + line) += total[F];
        });
      }
    };
    int64_t word = 0;
    for (; word + step <= part.countWords(); word += step)
      for (int64_t row = 0; row < bundles * Few; row += Few)
        addWords.template operator()<step>(word, row);
    for (; word < part.countWords(); ++word)
      for (int64_t row = 0; row < bundles * Few; row += Few)
        addWords.template operator()<1>(word, row);
  }

  /// The sums are in `rows`, and the strides are the result's.
  void writeResult(int64_t rows, int64_t columns, int64_t rowStride,
                   int64_t columnStride) {
    block.resultType == block.type
        ? writeAs<Format>(rows, columns, rowStride, columnStride)
        : writeAs<Wide<Sum>>(rows, columns, rowStride, columnStride);
  }

  template <typename Result>
  void writeAs(int64_t rows, int64_t columns, int64_t rowStride,
               int64_t columnStride) {
    auto write = [&](int64_t offset, Vector values, int64_t count) {
      auto *place =
          static_cast<typename Result::Stored *>(block.result) + offset;
      if (block.accumulates)
        values += Result::widen(load<lanes>(place, count));
      if (count >= lanes)
        unroll<lanes>([&]<int I>() { place[I] = Result::narrow(values[I]); });
      else
        for (int64_t lane = 0; lane < count; ++lane)
          place[lane] = Result::narrow(values[lane]);
    };
    if (columnStride == 1) {
      for (int64_t row = 0; row < rows; ++row)
        for (int64_t column = 0; column < columns; column += lanes)
          write(row * rowStride + column,
                getVector(sums + row * sumStride + column), columns - column);
      return;
    }
    for (int64_t column = 0; column < columns; column += lanes)
      for (int64_t row = 0; row < rows; row += lanes) {
        Vector square[lanes];
        for (int lane = 0; lane < lanes; ++lane)
          square[lane] = getVector(
              sums + std::min(row + lane, rows - 1) * sumStride + column);
        transpose(square);
        for (int lane = 0; lane < lanes && column + lane < columns; ++lane)
          write((column + lane) * columnStride + row, square[lane], rows - row);
      }
  }

  /// A line more keeps rows out of each other's sets of the cache.
  static constexpr int64_t scalarStride = chunk + cacheLine / sizeof(Sum),
                           fewStride = chunkOfFew + cacheLine / sizeof(Sum);
  static_assert(ProductBlock::mostFirst * sizeof(float) *
                        (ProductBlock::mostSecond + chunk) +
                    group * scalarStride * sizeof(Sum) <=
                ProductBlock::scratchBytes);
  static_assert(ProductBlock::fewLines *
                    (ProductBlock::mostSecondOfFew + fewStride) * sizeof(Sum) <=
                ProductBlock::scratchBytes);

  const ProductBlock &block;
  Sum *sums;
  int64_t sumStride = 0, bundles = 0;
  /// The part that is packed after the present one.
  Prefetcher next = {};
};

} // namespace
} // namespace attn::runtime::ATTN_LEVEL_NAMESPACE

namespace attn::runtime {

template <>
void multiplyBlock<ATTN_LEVEL>(const ProductBlock &block, void *scratch) {
  using namespace ATTN_LEVEL_NAMESPACE;
  switch (block.type) {
  case ATTN_F16:
    return Product<F16>(block, scratch).run();
  case ATTN_BF16:
    return Product<FastestBF16>(block, scratch).run();
  case ATTN_F32:
    return Product<Wide<float>>(block, scratch).run();
  default:
    return Product<Wide<double>>(block, scratch).run();
  }
}

} // namespace attn::runtime
