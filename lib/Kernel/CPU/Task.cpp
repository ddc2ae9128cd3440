//===- Task.cpp - What all kernels of the CPU share -----------------------===//

#include "Task.h"

#include "Kernel/Core/Elementary.h"
#include "Kernel/Core/Vectors.h"
#include "Pieces.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

static Type getPointerType(Location loc) {
  return LLVM::LLVMPointerType::get(loc.getContext());
}

static Type getWordType(Location loc) {
  return IntegerType::get(loc.getContext(), 64);
}

Task::Task(Location loc, Tiling tiling, Type element, int64_t lanes,
           int64_t slotRows, int64_t columnStep)
    : Workgroup(loc, tiling, element, getWordType(loc),
                {getPointerType(loc), getWordType(loc), getPointerType(loc)}),
      parameters{getArgument(0), getWordType(loc)}, lanes(lanes),
      limits(allocateArray(Limits::kWords, getWordType(loc)), tiling, slotRows,
             columnStep) {}

Pointer Task::toPointer(Expr parameter, Type pointee) {
  return {{builder,
           LLVM::IntToPtrOp::create(builder, getPointerType(builder.getLoc()),
                                    Value(parameter))},
          pointee};
}

OwningOpRef<LLVM::LLVMFuncOp> Task::finish(Expr scoresComputed) {
  LLVM::ReturnOp::create(builder, Value(scoresComputed));
  function->setLinkage(LLVM::Linkage::Internal);
  function->setArgAttr(2, LLVM::LLVMDialect::getNoAliasAttrName(),
                       builder.getUnitAttr());
  return std::move(function);
}

/// A table of relative positions is read in one direction or the other, and
/// many are the same for all rows.
void Task::addToSums(Pointer sums, Expr offsets, Expr terms) {
  auto addOne = [&](Expr offset, Expr term) {
    (sums + offset).store(term + (sums + offset).load());
  };
  auto addRun = [&](Expr first, bool rises) {
    (sums + first)
        .store((rises ? terms : reverseLanes(terms)) +
               (sums + first).loadVector(lanes));
  };
  branchOnOrder(offsets, {}, addRun, [&] {
    branch(
        areAllEqual(offsets, offsets.getLane(0)),
        [&] {
          addOne(offsets.getLane(0), foldLanes(terms, std::plus<Expr>()));
        },
        [&] {
          for (int64_t lane : llvm::seq(lanes))
            addOne(offsets.getLane(lane), terms.getLane(lane));
        });
  });
}

Expr Task::exp2(Expr x) { return polynomialExp2(x); }

Pointer Task::allocateArray(int64_t count, Type type) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(&function->front());
  Pointer scratch{getArgument(2), builder.getI8Type()};
  return (scratch + allocate(count * getByteWidth(type), kCacheLine)).as(type);
}
