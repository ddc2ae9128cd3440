//===- Interpreter.h - Runs a partitioned program on numbers --------------===//

#ifndef ATTN_LIB_ANALYSIS_COST_INTERPRETER_H
#define ATTN_LIB_ANALYSIS_COST_INTERPRETER_H

#include "Ledger.h"
#include "attn/Dialect/Attn/IR/Positions.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <deque>

namespace mlir::attn {

/// Each op is translated once into an action on slots, since a report on a long
/// ring executes millions of them.
class CostModel::Interpreter {
public:
  Interpreter(const Mesh &mesh, const Documents<int64_t> &documents,
              Block &program, ArrayRef<Value> excluded);

  RankCost run(int64_t rank, int64_t ownMicroBatch);
  int64_t getEffort() const { return effort; }

private:
  /// Holds its memory in the ledger for as long as it lives.
  struct Tensor {
    Tensor(Ledger *ledger, SmallVector<int64_t, 5> sizes, int64_t elementBytes);
    Tensor(const Tensor &) = delete;
    ~Tensor();

    Ledger *ledger;
    SmallVector<int64_t, 5> sizes;
    int64_t elementBytes;
    double bytes;
  };
  using Tensors = SmallVector<std::shared_ptr<Tensor>, 2>;

  struct Transfer {
    Tensors sent, received;
    double end;
  };

  /// The value of an SSA value, in the member for its type.
  struct Slot {
    int64_t number = 0;
    Positions<int64_t> set;
    std::shared_ptr<Tensor> tensor;
    std::shared_ptr<Transfer> transfer;
  };
  using Slots = SmallVector<Slot *>;
  using Action = std::function<void()>;

  Slot *getSlot(Value value);
  Slots getSlots(ValueRange values);
  static void assign(const Slots &to, const Slots &from);
  static SmallVector<int64_t, 5> getSizes(ArrayRef<int64_t> shape,
                                          const Slots &dynamic);

  /// \name Arithmetic, shapes and control, in Interpreter.cpp
  /// @{
  Action translate(Block &block);
  Action translate(Operation *op);
  Action translateArithmetic(Operation *op);
  Action translateSet(Operation *op);
  Action translate(tensor::EmptyOp op);
  Action translate(tensor::ExtractSliceOp op);
  Action translate(scf::ForOp op);
  Action translate(scf::IfOp op);
  /// @}

  /// \name What costs something, in Charges.cpp
  /// @{
  /// Null for an op that costs nothing.
  Action charge(Operation *op);
  /// `count` gives the bytes received from a source and a destination.
  template <typename MoveOp>
  Action
  chargeCollective(MoveOp op, ArrayRef<StringAttr> axes,
                   std::function<double(const Tensor &, const Tensor &)> count);
  Action charge(ExchangeOp op);
  Action charge(StartOp op);
  Action charge(WaitOp op);
  Action charge(HandOverOp op);
  /// A pair costs some products of each head size.
  Action chargeAttention(LocalAttentionOpInterface op, int64_t keyProducts,
                         int64_t valueProducts);
  /// @}

  const Mesh &mesh;
  const Documents<int64_t> &documents;
  Ledger ledger;
  DenseSet<Operation *> excludedMemory;
  std::deque<Slot> storage;
  DenseMap<Value, Slot *> slots;
  Action main;
  int64_t effort = 0, microBatch = 0;
};

} // namespace mlir::attn

#endif // ATTN_LIB_ANALYSIS_COST_INTERPRETER_H
