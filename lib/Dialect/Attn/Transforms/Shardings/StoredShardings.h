//===- StoredShardings.h - Where shardings are kept in the IR -------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_STOREDSHARDINGS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_STOREDSHARDINGS_H

#include "attn/Dialect/Attn/IR/Mesh.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

using Splits = SmallVector<SplitAttr, 4>;

/// Collects changes to the attributes of a function's arguments and results,
/// and makes them when it is destroyed. MLIR keeps a new list of them all for
/// each single change, which takes memory quadratic in a model's weights.
class SignatureEditor {
public:
  explicit SignatureEditor(func::FuncOp function);
  SignatureEditor(const SignatureEditor &) = delete;
  ~SignatureEditor();

  SmallVector<NamedAttrList, 0> arguments, results;

private:
  func::FuncOp function;
};

/// The splits written for a function argument or an op result; all `?` if none
/// are, and empty for anything but a ranked tensor.
Splits readSplits(Value value);
Splits readResultSplits(func::FuncOp function, unsigned index);

/// The splits with which a return, a loop or a yield hands on an operand.
Splits getDestinationSplits(OpOperand &use);

/// These are null for all stages. An op is on the stage of its results, but a
/// loop is on all.
StageAttr readStage(Value value);
StageAttr readStage(Operation *op);
StageAttr readResultStage(func::FuncOp function, unsigned index);
/// Keeps the splits of an op's result.
void writeStage(const Mesh &mesh, Value value, StageAttr stage);

void forEachSharding(func::FuncOp function,
                     function_ref<void(ShardingAttr, Location)> visit);

/// Gives an argument and the result that has its buffer one annotation. Fails,
/// with an error, if theirs contradict each other.
LogicalResult unifyAliases(func::FuncOp function);

/// One for each result, and a unit for one that is no tensor.
void writeShardings(Operation *op, ArrayRef<Attribute> shardings);

SmallVector<Value> getTensorResults(Operation *op);
/// `getTensorOperands`, then the results: the order of a `ShardingRule`.
SmallVector<Value> getTensors(Operation *op);

bool usesAxisOf(ArrayRef<SplitAttr> splits, SplitAttr split);

/// Whether the sharding passes have work to do in `function`.
bool needsPartitioning(FunctionOpInterface function);

/// The passes rewrite the `func.func` ops of modules. This reports any other
/// function in `root` that needs partitioning, or with `allPublic` is public,
/// so that none is passed over.
LogicalResult checkFunctionKinds(Operation *root, bool allPublic = false);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_STOREDSHARDINGS_H
