//===- Stages.h - Where the ops of a pipeline run ---------------*- C++ -*-===//
//
// Propagation gives each tensor a stage or leaves it on all of them, and an op
// runs where its results are. Partitioning puts an `attn.hand_over` wherever
// that differs from an operand's stage, and is otherwise unaware of stages.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STAGES_STAGES_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STAGES_STAGES_H

#include "attn/Dialect/Attn/IR/Mesh.h"
#include "attn/Dialect/Attn/Transforms/Explanation.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// The axis of the first stage that `function` names, or null.
StringAttr findStageAxis(func::FuncOp function);

/// The op that is or holds `op`, and has only loops around it.
Operation *getOutermost(Operation *op);

/// The stage on which `use` needs its tensor, or null for all. Nothing if it
/// only asks for an extent.
std::optional<StageAttr> findWantedStage(OpOperand &use);

/// Adds stages to the annotations of a function that has some.
void inferStages(const Mesh &mesh, func::FuncOp function);

/// Fails, with an error, if the stages' axis also has another use.
LogicalResult insertHandOvers(const Mesh &mesh, func::FuncOp function);

/// Plays through the function, given what one execution of each op takes.
PipelineExplanation modelPipeline(const Mesh &mesh, func::FuncOp function,
                                  int64_t microBatches,
                                  const DenseMap<Operation *, double> &seconds);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STAGES_STAGES_H
