//===- Matmul.cpp - From strided views to calls of BLAS -------------------===//
//
// BLAS has one loop each over rows, columns, depth and a batch. Dimensions
// whose strides agree are merged, and further ones of rows and columns join the
// batch. An operand that is no matrix even then goes through a dense copy.
//
//===----------------------------------------------------------------------===//

#include "Execution/Matmul.h"
#include "Execution/Program.h"

#include <algorithm>
#include <array>
#include <climits>
#include <optional>

namespace attn::runtime {

namespace {
enum Side { Left, Right, Result };
using Views = std::array<View, 3>;

struct Loop {
  int64_t size = 1;
  /// By side.
  std::array<int64_t, 3> strides = {};
};
using Loops = std::vector<Loop>;

struct Nest {
  Loops batches, depths;
  Loop rows, columns;
};
} // namespace

static bool continues(const Loop &outer, const Loop &inner, int side) {
  return outer.strides[side] == inner.strides[side] * inner.size;
}

/// `firsts` has the first dimension on each side, or -1 where there is none.
static Loops mergeLoops(const Views &views, int64_t count,
                        std::array<int64_t, 3> firsts) {
  Loops loops;
  for (int64_t index = 0; index < count; ++index) {
    Loop loop;
    for (int side : {Left, Right, Result}) {
      if (firsts[side] < 0)
        continue;
      loop.size = views[side].sizes[firsts[side] + index];
      loop.strides[side] = views[side].strides[firsts[side] + index];
    }
    if (loop.size == 1)
      continue;
    if (!loops.empty() && continues(loops.back(), loop, Left) &&
        continues(loops.back(), loop, Right) &&
        continues(loops.back(), loop, Result))
      loops.back() = {loops.back().size * loop.size, loop.strides};
    else
      loops.push_back(loop);
  }
  return loops;
}

/// Removes the longest loop, which leaves the fewest calls.
static Loop takeLongest(Loops &loops) {
  if (loops.empty())
    return {};
  auto longest = std::ranges::max_element(loops, {}, &Loop::size);
  Loop loop = *longest;
  loops.erase(longest);
  return loop;
}

static Nest getNest(const attn_rt_matmul &matmul, const Views &views) {
  int64_t batch = matmul.batch_dims, rows = matmul.row_dims;
  int64_t depth = views[Left].dim_count - batch - rows;
  int64_t columns = views[Result].dim_count - batch - rows;
  Nest nest;
  nest.batches = mergeLoops(views, batch, {0, 0, 0});
  nest.depths = mergeLoops(views, depth, {batch + rows, batch, -1});
  auto keepLast = [&](Loops loops, Loop &last) {
    if (loops.empty())
      return;
    last = loops.back();
    nest.batches.insert(nest.batches.end(), loops.begin(), loops.end() - 1);
  };
  keepLast(mergeLoops(views, rows, {batch, -1, batch}), nest.rows);
  keepLast(mergeLoops(views, columns, {-1, batch + depth, batch + rows}),
           nest.columns);
  if (nest.depths.empty())
    nest.depths.emplace_back();
  return nest;
}

/// The leading stride, if `inner` is contiguous.
static std::optional<int64_t> getLeadingStride(const Loop &outer,
                                               const Loop &inner, int side) {
  int64_t stride = outer.size == 1 ? inner.size : outer.strides[side];
  if ((inner.size > 1 && inner.strides[side] != 1) || stride < inner.size ||
      stride > INT_MAX)
    return std::nullopt;
  return stride;
}

/// Without its address and its batch stride. Nothing if BLAS cannot take it.
static std::optional<Gemm::Matrix> asMatrix(const Nest &nest, int side) {
  for (size_t index = 1; index < nest.depths.size(); ++index)
    if (!continues(nest.depths[index - 1], nest.depths[index], side))
      return std::nullopt;
  if (std::ranges::any_of(nest.batches,
                          [&](Loop loop) { return loop.strides[side] < 0; }))
    return std::nullopt;
  const Loop &down = side == Right ? nest.depths.back() : nest.rows;
  const Loop &across = side == Left ? nest.depths.back() : nest.columns;
  for (bool isTransposed : {false, true})
    if (auto stride = isTransposed ? getLeadingStride(across, down, side)
                                   : getLeadingStride(down, across, side))
      return Gemm::Matrix{0, {}, isTransposed, *stride, 0};
  return std::nullopt;
}

static void transposeProblem(Gemm &gemm) {
  std::swap(gemm.rows, gemm.columns);
  std::swap(gemm.left, gemm.right);
  for (Gemm::Matrix *matrix : {&gemm.left, &gemm.right, &gemm.result})
    matrix->isTransposed = !matrix->isTransposed;
}

static void issue(Execution &execution, const attn_rt_matmul &matmul,
                  const Views &views, Nest nest) {
  std::array matrices{*asMatrix(nest, Left), *asMatrix(nest, Right),
                      *asMatrix(nest, Result)};
  Loop batch = takeLongest(nest.batches), depth = nest.depths.back();
  int64_t calls = 1;
  for (const Loop &loop : nest.batches)
    calls *= loop.size;
  for (int64_t size :
       {batch.size, nest.rows.size, nest.columns.size, depth.size})
    require(size <= INT_MAX, "a matrix product has the extent ", size,
            ", beyond the limit of ", INT_MAX);

  for (int64_t call = 0; call < calls; ++call) {
    for (int side : {Left, Right, Result}) {
      int64_t offset = 0, rest = call;
      for (const Loop &loop : nest.batches) {
        offset += rest % loop.size * loop.strides[side];
        rest /= loop.size;
      }
      Gemm::Matrix &matrix = matrices[side];
      matrix.data =
          toAddress(views[side].data) + offset * views[side].element_bytes;
      matrix.type =
          attn_element_type(side == Result ? matmul.result_type : matmul.type);
      matrix.batchStride = batch.strides[side];
    }
    Gemm gemm{batch.size,       nest.rows.size,         nest.columns.size,
              depth.size,       matrices[Left],         matrices[Right],
              matrices[Result], matmul.accumulates != 0};
    if (gemm.result.isTransposed)
      transposeProblem(gemm);
    execution.multiply(gemm);
  }
}

void multiply(Execution &execution, const attn_rt_matmul &matmul) {
  if (isEmpty(*matmul.result))
    return;
  // Some releases of cuBLAS write nothing for an empty sum.
  if (isEmpty(*matmul.left)) {
    const View &result = *matmul.result;
    if (!matmul.accumulates)
      execution.sum({LoopNest<3>::over({result, result, result}),
                     Terms{.initial = 0},
                     attn_element_type(matmul.result_type)});
    return;
  }
  Views views{*matmul.left, *matmul.right, *matmul.result};
  Workspace &workspace = execution.getWorkspace();
  std::array<bool, 3> isCopy = {};
  auto findMisfit = [&](const Nest &nest) -> std::optional<int> {
    for (int side : {Left, Right, Result})
      if (!asMatrix(nest, side) ||
          toAddress(views[side].data) % views[side].element_bytes != 0)
        return side;
    return std::nullopt;
  };
  while (std::optional<int> side = findMisfit(getNest(matmul, views))) {
    require(!std::exchange(isCopy[*side], true),
            "a matrix product has an extent beyond the limit of ", INT_MAX);
    View given = views[*side];
    views[*side] = allocateLike(given, workspace);
    if (side != Result || matmul.accumulates)
      execution.copy(given, views[*side]);
  }

  issue(execution, matmul, views, getNest(matmul, views));
  if (isCopy[Result])
    execution.copy(views[Result], *matmul.result);
  for (int side : {Left, Right, Result})
    if (isCopy[side])
      workspace.free(toAddress(views[side].data));
}

} // namespace attn::runtime
