//===- RowGradients.cpp - Gradients that need no keys ---------------------===//
//
// A sink has the share p = exp(sink - lse) of a softmax and no value, so its
// gradient is -p delta. Adding a number to all scores of a row has the gradient
// sum(dS) = dlse + p delta. One kernel writes such a term for each query, and
// another adds them up in a fixed order.
//
//===----------------------------------------------------------------------===//

#include "Attention.h"

#include "Backward.h"
#include "Softmax.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

/// A long sum is cut into runs of this length, for more blocks and less error.
constexpr int64_t kRunLength = 512;

static void emitTerms(Launch &launch, LocalRowBackwardOp op, Value termBuffer,
                      bool isForSinks) {
  OutputGradients in(launch, Outputs(op));
  DeviceTensor terms = launch.passTensor(termBuffer, ATTN_RT_WRITE);
  launch.coverRowsOf(op.getLse());

  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock block = launch.getRowBlock();
  in.setRows(block);
  Rows logSumExp = in.readLse();
  Rows results = isForSinks ? Rows(logSumExp.size(), logSumExp.front().like(0))
                            : in.readDlse();
  if (op.getClauses().get(Clause::Sinks)) {
    Expr sink = in.readSink();
    Rows allLost = in.computeLostLogarithms(logSumExp),
         deltas = in.computeDeltas();
    for (auto [result, lse, lost, delta] :
         llvm::zip_equal(results, logSumExp, allLost, deltas)) {
      Expr term = getProbability(workgroup,
                                 (sink - lse - lost) * llvm::numbers::log2e) *
                  delta;
      result = isForSinks ? result - term : result + term;
    }
  }
  for (auto [result, lse] : llvm::zip_equal(results, logSumExp))
    result = select(equal(lse, kMinusInfinity), lse.like(0), result);
  workgroup.storeRows(results, block.of(terms), block.count);
  launch.finish("attention_backward_rows");
}

/// `source` is like lse. `destination` is like lse, or like a bias with one
/// column, or like the sinks. Each of its rows takes `runLength` of the
/// source's, and all batch entries or heads where it has only one.
static void emitSum(Launch &launch, Value source, Value destination,
                    Expr runLength) {
  ImplicitLocOpBuilder &host = launch.getHost();
  auto type = cast<MemRefType>(destination.getType());
  bool hasOnlyHeads = type.getRank() == 1;
  DeviceArray terms = launch.passArray(source, ATTN_RT_READ);
  DeviceArray sums = launch.passArray(destination, ATTN_RT_WRITE);
  auto [batches, heads, rows] =
      hasOnlyHeads
          ? std::array{runLength.like(1), getSize(host, destination, 0),
                       runLength.like(1)}
          : countRows(host, destination);
  auto counts = llvm::map_to_vector(countRows(host, source), [&](Expr count) {
    return launch.passScalar(count);
  });
  Expr length = launch.passScalar(runLength),
       rowsPerHead = launch.passScalar(rows);
  launch.coverRows(batches, heads * rows, rows.like(1),
                   Launch::Order::FirstRowsFirst);

  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock block = launch.getRowBlock();
  Expr head = block.head / rowsPerHead, row = block.head % rowsPerHead,
       zero = row.like(0);
  bool sumsBatches = hasOnlyHeads || type.getDimSize(kBatchDim) == 1;
  bool sumsHeads = !hasOnlyHeads && type.getDimSize(kHeadDim) == 1;
  SmallVector<Expr> total{zero.to(terms.start.element)};
  loop(block.batch, sumsBatches ? counts[kBatchDim] : block.batch + 1, {&total},
       [&](Expr batch) {
         loop(head, sumsHeads ? counts[kHeadDim] : head + 1, {&total},
              [&](Expr member) {
                workgroup.shareLoop(
                    row * length, min(row * length + length, counts[kRowDim]),
                    {&total}, [&](Expr index) {
                      total = {total.front() +
                               terms.read({batch, member, index})};
                    });
              });
       });
  Expr sum = workgroup.foldAllThreads(total.front(), std::plus<Expr>());
  SmallVector<Expr> place{block.batch, head, row, zero};
  sums.write(hasOnlyHeads ? ArrayRef(head)
                          : ArrayRef(place).take_front(type.getRank()),
             sum.to(sums.start.element), equal(workgroup.getThreadIndex(), 0));
  launch.finish("attention_sum");
}

void attn::emitKernels(KernelModule &kernels, LocalRowBackwardOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  auto type = cast<MemRefType>(op.getGradient().getType());
  Type element = getElementTypeOrSelf(op.getOut()),
       score = getScoreType(element);
  bool isForSinks = type.getRank() == 1;
  auto [batches, heads, rows] = countRows(host, op.getLse());

  Launch first(kernels, host,
               KernelShape::withoutProducts(KernelKind::RowPass, element));
  Launch last = first.createHelper(KernelKind::Scan);
  Value terms = last.allocate({batches, heads, rows}, score);
  emitTerms(first, op, terms, isForSinks);
  if (!isForSinks && type.getDimSize(kRowDim) != 1)
    return emitSum(last, terms, op.getGradient(), rows.like(1));

  Expr runCount = divideUp(rows, kRunLength);
  Value runs = last.allocate({batches, heads, runCount}, score);
  Launch middle = last.createHelper(KernelKind::Scan);
  emitSum(middle, terms, runs, rows.like(kRunLength));
  emitSum(last, runs, op.getGradient(), runCount);
}
