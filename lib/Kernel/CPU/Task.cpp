//===- Task.cpp - A workgroup on one CPU thread ---------------------------===//

#include "Task.h"

#include "Kernel/Core/Elementary.h"
#include "Matmul.h"
#include "OrderedSum.h"
#include "Pieces.h"
#include "ScalarPanel.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

static Type getPointerType(Location loc) {
  return LLVM::LLVMPointerType::get(loc.getContext());
}

static Type getWordType(Location loc) {
  return IntegerType::get(loc.getContext(), 64);
}

namespace {
/// Builds an `attn_rt_cpu_kernel`.
class CpuTask : public Workgroup {
public:
  CpuTask(Location loc, CpuTiling cpuTiling, Type element)
      : Workgroup(loc, {cpuTiling.layout.getRows(), cpuTiling.columns}, element,
                  getWordType(loc),
                  {getPointerType(loc), getWordType(loc), getPointerType(loc)}),
        layout(cpuTiling.layout), parameters{getArgument(0), getWordType(loc)},
        scratch{getArgument(2), builder.getI8Type()},
        limit(allocateArray(1, builder.getI64Type()), layout) {}

  Expr takeParameter() override {
    return (parameters + parameterCount++).load();
  }

  Expr getBlockIndex() override {
    return getArgument(1).to(builder.getI32Type());
  }

  Pointer toPointer(Expr parameter, Type pointee) override {
    return {{builder,
             LLVM::IntToPtrOp::create(builder, getPointerType(builder.getLoc()),
                                      Value(parameter))},
            pointee};
  }

  int64_t getThreadCount() const override { return 1; }
  int64_t getLaneCount() const override { return layout.lanes; }

  int64_t getRowAlignment(Type stored) const override {
    return getByteWidth(stored);
  }

  OwningOpRef<LLVM::LLVMFuncOp> finish(Expr scoresComputed) override {
    LLVM::ReturnOp::create(builder, Value(scoresComputed));
    function->setLinkage(LLVM::Linkage::Internal);
    function->setArgAttr(2, LLVM::LLVMDialect::getNoAliasAttrName(),
                         builder.getUnitAttr());
    return std::move(function);
  }

  /// A table of relative positions is read in one direction or the other, and
  /// many are the same for all rows.
  void addToSums(Pointer sums, Expr offsets, Expr terms) override {
    Expr first = offsets.getLane(0),
         lanes = getRowIndices().front().to(first.getType());
    auto areAll = [&](Expr expected) {
      return (equal(offsets, expected) ^ 1).inAnyLane() ^ 1;
    };
    auto add = [&](Expr offset, Expr term) {
      Pointer sum = sums + offset;
      sum.store(term + (isa<VectorType>(term.getType())
                            ? sum.loadVector(layout.lanes)
                            : sum.load()));
    };
    auto addReversed = [&] {
      add(first - (layout.lanes - 1),
          terms.apply<vector::ShuffleOp>(
              Value(terms),
              llvm::to_vector(llvm::reverse(llvm::seq(layout.lanes)))));
    };
    auto addTotal = [&] {
      add(first, {builder, vector::ReductionOp::create(
                               builder, vector::CombiningKind::ADD, terms,
                               arith::FastMathFlags::reassoc)});
    };
    auto addEach = [&] {
      for (int64_t lane : llvm::seq(layout.lanes))
        add(offsets.getLane(lane), terms.getLane(lane));
    };
    branch(
        areAll(first + lanes), [&] { add(first, terms); },
        [&] {
          branch(areAll(first - lanes), addReversed,
                 [&] { branch(areAll(first), addTotal, addEach); });
        });
  }

  Rows getRowIndices() override {
    auto lanes = llvm::to_vector(llvm::seq<int32_t>(layout.lanes));
    Expr first(builder, arith::ConstantOp::create(
                            builder, builder.getI32VectorAttr(lanes)));
    return llvm::map_to_vector(llvm::seq(layout.slots), [&](int64_t slot) {
      return first + slot * layout.lanes;
    });
  }

  void limitRows(function_ref<Expr()> count) override {
    limit.setRows(count());
  }

  Rows foldAcrossThreads(Rows rows, Combiner) override { return rows; }

  Rows loadRows(Matrix source, Expr rowCount) override {
    std::unique_ptr<Tile> column = createTile(1);
    column->load(source, rowCount);
    return llvm::map_to_vector(
        llvm::seq<unsigned>(layout.slots),
        [&](unsigned slot) { return column->get({slot, getInteger(0), 0}); });
  }

  void storeRows(Rows rows, Matrix destination, Expr rowCount) override {
    std::unique_ptr<Tile> column = createTile(1);
    column->update([&](Expr, Element at) { return rows[at.slot]; });
    column->store(destination, rowCount);
  }

  std::unique_ptr<Tile> createTile(int64_t columns) override {
    return createVectorTile(columns);
  }

  std::unique_ptr<Panel> createRowPanel(int64_t columns) override {
    return createVectorTile(columns);
  }

  std::unique_ptr<Panel> createColumnPanel(int64_t columns) override {
    return std::make_unique<ScalarPanel>(
        [this](int64_t count, Type type) {
          // The first fetch, which may ask, is in a branch.
          OpBuilder::InsertionGuard guard(builder);
          builder.setInsertionPointToStart(&function->front());
          return allocateArray(count, type);
        },
        scoreType, tiling.columns, columns, arrivingPanels);
  }

  std::unique_ptr<ColumnValues> createColumnValues() override {
    return std::make_unique<ScalarColumn>(allocateScores(tiling.columns),
                                          tiling.columns);
  }

  /// A panel completes its fetch when it is used, and there is only one thread.
  void awaitPanels() override {}

  void multiplyTransposed(Tile &result, Panel &left, Panel &right) override {
    auto &panel = static_cast<ScalarPanel &>(right);
    auto at = [&](Expr k, Expr column) { return panel.at(column, k); };
    multiplyByPanel(result, /*accumulate=*/false,
                    static_cast<VectorTile &>(left), panel,
                    {at, 1, panel.getRowStride()});
  }

  void multiplyAdd(Tile &sum, Tile &left, Panel &right) override {
    auto &panel = static_cast<ScalarPanel &>(right);
    auto at = [&](Expr k, Expr column) { return panel.at(k, column); };
    multiplyByPanel(sum, /*accumulate=*/true, static_cast<VectorTile &>(left),
                    panel, {at, panel.getRowStride(), 1});
  }

  std::unique_ptr<SharedSum> createSharedSum() override {
    return std::make_unique<OrderedSum>(
        CpuTiling{layout, tiling.columns},
        [this](int64_t count) { return allocateScores(count); });
  }

  Expr exp2(Expr x) override { return polynomialExp2(x); }

private:
  Expr getArgument(unsigned index) {
    return {builder, function->getArgument(index)};
  }

  Pointer allocateArray(int64_t count, Type type) {
    return (scratch + allocate(count * getByteWidth(type), kCacheLine))
        .as(type);
  }

  Pointer allocateScores(int64_t count) {
    return allocateArray(count, scoreType);
  }

  std::unique_ptr<VectorTile> createVectorTile(int64_t columns) {
    return std::make_unique<VectorTile>(
        layout, allocateScores(VectorTile::countElements(layout, columns)),
        columns, limit);
  }

  void multiplyByPanel(Tile &result, bool accumulate, const VectorTile &left,
                       ScalarPanel &panel, RightOperand right) {
    panel.takeCopy().finish(Expr::constant(builder, builder.getI64Type(), 0));
    SmallVector<SideJob> copies;
    while (!arrivingPanels.empty())
      copies.push_back(arrivingPanels.front()->takeCopy());
    multiply(static_cast<VectorTile &>(result), accumulate, left, right,
             copies);
  }

  VectorLayout layout;
  Pointer parameters, scratch;
  int64_t parameterCount = 0;
  RowLimit limit;
  SmallVector<ScalarPanel *> arrivingPanels;
};
} // namespace

std::unique_ptr<Workgroup> cpu::createTask(Location loc, const Target &target,
                                           const KernelShape &shape) {
  return std::make_unique<CpuTask>(loc, chooseTiling(target, shape),
                                   shape.element);
}
