//===- WideTask.cpp - Kernels whose vectors run down the rows -------------===//

#include "Task.h"

#include "Kernel/Core/Vectors.h"
#include "OrderedSum.h"
#include "ScalarPanel.h"
#include "StagedPairs.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

namespace {

class WideTask : public Task {
public:
  WideTask(Location loc, CpuTiling cpuTiling, const Multiplier &multiplier,
           const KernelShape &shape)
      : Task(loc, {cpuTiling.layout.getRows(), cpuTiling.columns},
             shape.element, cpuTiling.layout.lanes,
             /*slotRows=*/cpuTiling.layout.lanes,
             /*columnStep=*/RightOperand::kRun * multiplier.getTerms()),
        layout(cpuTiling.layout), multiplier(multiplier),
        rowsAreKeys(shape.hasKeysAsRows()) {}

  Rows getRowIndices() override {
    Expr first = numberLanes(builder, lanes);
    return llvm::map_to_vector(llvm::seq(layout.slots), [&](int64_t slot) {
      return first + slot * lanes;
    });
  }

  Rows loadRows(Matrix source, Expr rowCount) override {
    std::unique_ptr<Tile> column = createTile(1);
    column->fill(0);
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
    return std::make_unique<VectorTile>(allocateTile(columns, scoreType));
  }

  std::unique_ptr<Tile> createScores() override {
    auto tile =
        std::make_unique<VectorTile>(allocateTile(tiling.columns, scoreType));
    tile->holdsScores = true;
    return tile;
  }

  std::unique_ptr<Panel> createRowPanel(int64_t columns) override {
    return std::make_unique<VectorPanel>(
        allocateTile(columns / multiplier.getTerms(), multiplier.getWord()),
        multiplier);
  }

  std::unique_ptr<Panel> createColumnPanel(int64_t columns,
                                           PanelUse use) override {
    return std::make_unique<ScalarPanel>(*this, multiplier, columns, use,
                                         arrivingPanels);
  }

  std::unique_ptr<ColumnValues> createColumnValues() override {
    return std::make_unique<ScalarColumn>(
        allocateArray(tiling.columns, scoreType), tiling.columns);
  }

  std::unique_ptr<PairTile> createPairTile() override {
    return std::make_unique<StagedPairs>(
        allocateTile(tiling.columns, scoreType), rowsAreKeys);
  }

  std::unique_ptr<SharedSum> createSharedSum() override {
    return std::make_unique<OrderedSum>(*this, layout, multiplier);
  }

  void multiplyTransposed(Tile &result, Panel &left, Panel &right) override {
    auto &panel = static_cast<ScalarPanel &>(right);
    limits.setColumns(panel.countRows());
    RightOperand operand = panel.getTransposed();
    operand.columns = limits.getColumns();
    multiplyByPanel(result, /*accumulate=*/false,
                    static_cast<VectorPanel &>(left).words, panel, operand);
  }

  void multiplyAdd(Tile &sum, Tile &left, Panel &right) override {
    auto &panel = static_cast<ScalarPanel &>(right);
    RightOperand operand = panel.getPlain();
    Expr depth = limits.getColumns() / multiplier.getTerms();
    operand.depth = {depth.like(0), depth};
    multiplyByPanel(sum, /*accumulate=*/true,
                    toWords(static_cast<VectorTile &>(left)), panel, operand);
  }

private:
  VectorTile allocateTile(int64_t columns, Type type) {
    return {layout,
            allocateArray(VectorTile::countElements(layout, columns), type),
            columns, limits};
  }

  VectorTile toWords(const VectorTile &scores) {
    if (multiplier.getTerms() == 1)
      return scores;
    if (!paired)
      paired = allocateTile(tiling.columns / 2, multiplier.getWord());
    scores.forEachUsedSlot([&](Expr slot) {
      Strip from = scores.getStrip(slot), to = paired->getStrip(slot);
      loop(slot.like(0), limits.getColumns() / 2 / RightOperand::kRun,
           [&](Expr run) {
             for (int64_t word : llvm::seq(RightOperand::kRun)) {
               Strip terms = from.dropColumns(run * 2 * RightOperand::kRun);
               to.dropColumns(run * RightOperand::kRun)
                   .store(0, word,
                          multiplier.pair(terms.load(0, 2 * word),
                                          terms.load(0, 2 * word + 1)));
             }
           });
    });
    return *paired;
  }

  /// Without rows, the panels are not even copied.
  void multiplyByPanel(Tile &result, bool accumulate, const VectorTile &left,
                       ScalarPanel &panel, const RightOperand &right) {
    when(0 < limits.getEndSlot(), [&] {
      panel.takeCopy().finish(Expr::constant(builder, builder.getI64Type(), 0));
      SmallVector<SideJob> copies;
      while (!arrivingPanels.empty())
        copies.push_back(arrivingPanels.front()->takeCopy());
      multiply(multiplier, static_cast<VectorTile &>(result), accumulate, left,
               right, copies);
    });
  }

  VectorLayout layout;
  Multiplier multiplier;
  bool rowsAreKeys;
  SmallVector<ScalarPanel *> arrivingPanels;
  /// The left operand of a `multiplyAdd`, if its words are not its scores.
  std::optional<VectorTile> paired;
};

} // namespace

std::unique_ptr<Workgroup> cpu::createWideTask(Location loc,
                                               const Target &target,
                                               const KernelShape &shape) {
  return std::make_unique<WideTask>(loc, chooseTiling(target, shape),
                                    Multiplier(target, shape), shape);
}
