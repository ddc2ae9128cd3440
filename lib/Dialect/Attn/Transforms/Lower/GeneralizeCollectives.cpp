//===- GeneralizeCollectives.cpp - All as attn.exchange -------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "attn/Dialect/Attn/IR/Mesh.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::attn {
#define GEN_PASS_DEF_GENERALIZECOLLECTIVESPASS
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

namespace {
/// Builds the exchange that replaces an op. A dimension that the op leaves
/// alone is the same across the group, so its local indices serve as positions.
class ExchangeBuilder {
public:
  template <typename MoveOp>
  ExchangeBuilder(MoveOp op, FlatSymbolRefAttr mesh, ArrayRef<StringAttr> axes,
                  ExchangeKind kind)
      : builder(op.getLoc(), op), replaced(op), mesh(mesh) {
    for (int64_t dim :
         llvm::seq(cast<ShapedType>(op.getSource().getType()).getRank())) {
      heldSizes.push_back(getSize(op.getSource(), dim));
      wantedSizes.push_back(getSize(op.getDestination(), dim));
      held.push_back(RangeOp::create(builder, heldSizes.back()));
      wanted.push_back(RangeOp::create(builder, wantedSizes.back()));
    }
    exchange = ExchangeOp::create(
        builder, op.getResultTypes(), op.getSource(), op.getDestination(), mesh,
        builder.getArrayAttr(llvm::to_vector_of<Attribute>(axes)), kind,
        /*sum=*/llvm::is_one_of<MoveOp, ReduceScatterOp, AllReduceOp>::value);
    rank = builder
               .createBlock(&exchange.getBoxes(), {}, builder.getIndexType(),
                            op.getLoc())
               ->getArgument(0);
  }

  ExchangeBuilder &gather(size_t dim, SplitAttr split) {
    held[dim] = PartOp::create(builder, mesh, split, wantedSizes[dim], rank);
    return *this;
  }
  ExchangeBuilder &scatter(size_t dim, SplitAttr split) {
    return keep(dim,
                PartOp::create(builder, mesh, split, heldSizes[dim], rank));
  }
  ExchangeBuilder &keep(size_t dim, Value positions) {
    wanted[dim] = positions;
    return *this;
  }

  void replace() {
    YieldOp::create(builder,
                    llvm::to_vector(llvm::concat<Value>(held, wanted)));
    replaced->replaceAllUsesWith(exchange);
    replaced->erase();
  }

private:
  Value getSize(Value shaped, int64_t dim) {
    return linalg::createOrFoldDimOp(builder, builder.getLoc(), shaped, dim);
  }

  ImplicitLocOpBuilder builder;
  Operation *replaced;
  FlatSymbolRefAttr mesh;
  ExchangeOp exchange;
  Value rank;
  SmallVector<Value> heldSizes, wantedSizes, held, wanted;
};

struct GeneralizeCollectivesPass
    : attn::impl::GeneralizeCollectivesPassBase<GeneralizeCollectivesPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      TypeSwitch<Operation *>(op)
          .Case([](LocalSliceOp op) {
            ExchangeBuilder(op, /*mesh=*/nullptr, /*axes=*/{},
                            ExchangeKind::SendRecv)
                .keep(op.getDim(), op.getPositions())
                .replace();
          })
          .Case([](AllGatherOp op) {
            ExchangeBuilder(op, op.getMeshAttr(), op.getSplit().getAxes(),
                            ExchangeKind::AllGather)
                .gather(op.getDim(), op.getSplit())
                .replace();
          })
          .Case([](ReduceScatterOp op) {
            ExchangeBuilder(op, op.getMeshAttr(), op.getSplit().getAxes(),
                            ExchangeKind::ReduceScatter)
                .scatter(op.getDim(), op.getSplit())
                .replace();
          })
          .Case([](AllReduceOp op) {
            ExchangeBuilder(
                op, op.getMeshAttr(),
                llvm::to_vector(op.getAxes().getAsRange<StringAttr>()),
                ExchangeKind::AllReduce)
                .replace();
          })
          .Case([](AllToAllOp op) {
            ExchangeBuilder(op, op.getMeshAttr(), op.getGatherSplit().getAxes(),
                            ExchangeKind::AllToAll)
                .gather(op.getGatherDim(), op.getGatherSplit())
                .scatter(op.getScatterDim(), op.getScatterSplit())
                .replace();
          });
    });
  }
};
} // namespace
