//===- Interpreter.cpp - Runs a partitioned program on numbers ------------===//

#include "Interpreter.h"

#include "attn/Dialect/Attn/IR/SetFormulas.h"

using namespace mlir;
using namespace mlir::attn;

CostModel::CostModel(const Mesh &mesh, const Documents<int64_t> &documents,
                     Block &program, ArrayRef<Value> excluded)
    : interpreter(
          std::make_unique<Interpreter>(mesh, documents, program, excluded)) {}

CostModel::~CostModel() = default;

RankCost CostModel::run(int64_t rank, int64_t microBatch) {
  return interpreter->run(rank, microBatch);
}

int64_t CostModel::getEffort() const { return interpreter->getEffort(); }

CostModel::Interpreter::Tensor::Tensor(Ledger *ledger,
                                       SmallVector<int64_t, 5> shape,
                                       int64_t elementBytes)
    : ledger(ledger), sizes(std::move(shape)), elementBytes(elementBytes),
      bytes(elementBytes) {
  for (int64_t size : sizes)
    bytes *= size;
  if (ledger)
    ledger->allocate(bytes);
}

CostModel::Interpreter::Tensor::~Tensor() {
  if (ledger)
    ledger->release(bytes);
}

/// The op that provides a tensor's memory.
static Operation *findAllocation(Value tensor) {
  auto result = cast<OpResult>(tensor);
  if (auto op = dyn_cast<DestinationStyleOpInterface>(result.getOwner()))
    return findAllocation(op.getTiedOpOperand(result)->get());
  if (auto loop = dyn_cast<scf::ForOp>(result.getOwner()))
    return findAllocation(loop.getTiedLoopInit(result)->get());
  if (auto choice = dyn_cast<scf::IfOp>(result.getOwner()))
    return findAllocation(
        choice.thenYield().getOperand(result.getResultNumber()));
  return result.getOwner();
}

CostModel::Interpreter::Interpreter(const Mesh &mesh,
                                    const Documents<int64_t> &documents,
                                    Block &program, ArrayRef<Value> excluded)
    : mesh(mesh), documents(documents), ledger(mesh) {
  for (Value tensor : excluded)
    excludedMemory.insert(findAllocation(tensor));
  main = translate(program);
}

RankCost CostModel::Interpreter::run(int64_t rank, int64_t ownMicroBatch) {
  microBatch = ownMicroBatch;
  ledger.open(rank);
  main();
  for (Slot &slot : storage)
    slot = {};
  return ledger.getCost();
}

auto CostModel::Interpreter::getSlot(Value value) -> Slot * {
  Slot *&slot = slots[value];
  if (!slot)
    slot = &storage.emplace_back();
  return slot;
}

auto CostModel::Interpreter::getSlots(ValueRange values) -> Slots {
  return llvm::map_to_vector(values,
                             [&](Value value) { return getSlot(value); });
}

void CostModel::Interpreter::assign(const Slots &to, const Slots &from) {
  for (auto [target, source] : llvm::zip_equal(to, from))
    *target = *source;
}

auto CostModel::Interpreter::translate(Block &block) -> Action {
  // A tensor is freed after its last use, unless it is a result that nothing
  // uses or that leaves the block.
  DenseMap<Operation *, Slots> dying;
  for (Operation &op : block) {
    for (Value result : op.getResults()) {
      Operation *last = nullptr;
      for (Operation *user : result.getUsers()) {
        user = block.findAncestorOpInBlock(*user);
        if (!last || last->isBeforeInBlock(user))
          last = user;
      }
      if (last && isa<TensorType>(result.getType()))
        dying[last].push_back(getSlot(result));
    }
  }

  SmallVector<std::pair<Action, Slots>> actions;
  for (Operation &op : block)
    if (!op.hasTrait<OpTrait::IsTerminator>())
      actions.emplace_back(translate(&op), dying.lookup(&op));
  return [this, actions = std::move(actions)] {
    effort += std::ssize(actions);
    for (const auto &[action, freed] : actions) {
      action();
      for (Slot *slot : freed)
        slot->tensor.reset();
    }
  };
}

auto CostModel::Interpreter::translate(Operation *op) -> Action {
  if (Action action = translateArithmetic(op))
    return action;
  if (Action action = translateSet(op))
    return action;
  if (auto empty = dyn_cast<tensor::EmptyOp>(op))
    return translate(empty);
  if (auto view = dyn_cast<tensor::ExtractSliceOp>(op))
    return translate(view);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return translate(loop);
  if (auto choice = dyn_cast<scf::IfOp>(op))
    return translate(choice);

  Slots destinations, results;
  if (auto filling = dyn_cast<DestinationStyleOpInterface>(op)) {
    destinations = getSlots(filling.getDpsInits());
    results = getSlots(op->getResults());
  }
  return [cost = charge(op), destinations, results] {
    if (cost)
      cost();
    for (auto [result, destination] : llvm::zip_equal(results, destinations))
      result->tensor = destination->tensor;
  };
}

/// Covers what `Expr` emits on the way to a ring's steps.
auto CostModel::Interpreter::translateArithmetic(Operation *op) -> Action {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrIndex())
    return nullptr;
  int64_t *result = &getSlot(op->getResult(0))->number;
  Slots in = getSlots(op->getOperands());
  auto binary = [&](auto function) {
    return [=, &lhs = in[0]->number, &rhs = in[1]->number] {
      *result = function(lhs, rhs);
    };
  };
  return TypeSwitch<Operation *, Action>(op)
      .Case([&](arith::ConstantOp constant) {
        return
            [result, value = cast<IntegerAttr>(constant.getValue()).getInt()] {
              *result = value;
            };
      })
      .Case([&](arith::AddIOp) { return binary(std::plus()); })
      .Case([&](arith::SubIOp) { return binary(std::minus()); })
      .Case([&](arith::MulIOp) { return binary(std::multiplies()); })
      .Case([&](arith::DivUIOp) { return binary(std::divides()); })
      .Case([&](arith::RemUIOp) { return binary(std::modulus()); })
      .Case([&](arith::AndIOp) { return binary(std::bit_and()); })
      .Case([&](arith::MinSIOp) { return binary(std::ranges::min); })
      .Case([&](arith::MaxSIOp) { return binary(std::ranges::max); })
      .Case([&](arith::CmpIOp compare) {
        return binary(
            [predicate = compare.getPredicate()](int64_t lhs, int64_t rhs) {
              return arith::applyCmpPredicate(predicate, APInt(64, lhs),
                                              APInt(64, rhs));
            });
      })
      .Case([&](arith::SelectOp) {
        return [=] { *result = in[in[0]->number ? 1 : 2]->number; };
      })
      .Case([&](RankOp) {
        return [this, result] { *result = ledger.getRank(); };
      })
      .Case([&](MicroBatchOp) {
        return [this, result] { *result = microBatch; };
      })
      .Case([&](CountOp) { return [=] { *result = in[0]->set.count; }; })
      .Case([&](PositionOp) {
        return [=] { *result = in[0]->set.getPosition(in[1]->number); };
      })
      .Case([&](NeighborOp neighbor) {
        return binary([this, axes = llvm::to_vector(
                                 neighbor.getAxes().getAsRange<StringAttr>())](
                          int64_t rank, int64_t hops) {
          return mesh.getNeighbor(rank, axes, hops);
        });
      })
      .Default(nullptr);
}

auto CostModel::Interpreter::translateSet(Operation *op) -> Action {
  SetFormula<int64_t> formula = getSetFormula(op, mesh, documents);
  if (!formula)
    return nullptr;
  Slots numbers;
  SmallVector<const Positions<int64_t> *> sets;
  for (Value operand : op->getOperands()) {
    if (operand.getType().isIndex())
      numbers.push_back(getSlot(operand));
    else
      sets.push_back(&getSlot(operand)->set);
  }
  return [=, result = getSlot(op->getResult(0))] {
    result->set =
        formula(llvm::map_to_vector(numbers, std::mem_fn(&Slot::number)), sets);
  };
}

SmallVector<int64_t, 5>
CostModel::Interpreter::getSizes(ArrayRef<int64_t> shape,
                                 const Slots &dynamic) {
  SmallVector<int64_t, 5> sizes(shape);
  auto *next = dynamic.begin();
  for (int64_t &size : sizes)
    if (ShapedType::isDynamic(size))
      size = (*next++)->number;
  return sizes;
}

auto CostModel::Interpreter::translate(tensor::EmptyOp op) -> Action {
  return [account = excludedMemory.contains(op) ? nullptr : &ledger,
          shape = op.getType().getShape(),
          width = getByteWidth(op.getType().getElementType()),
          dynamic = getSlots(op.getDynamicSizes()), result = getSlot(op)] {
    result->tensor =
        std::make_shared<Tensor>(account, getSizes(shape, dynamic), width);
  };
}

/// A view takes no memory, unless the runtime has to pack it for a transfer.
auto CostModel::Interpreter::translate(tensor::ExtractSliceOp op) -> Action {
  return [this, isSent = llvm::any_of(op->getUsers(), llvm::IsaPred<StartOp>),
          shape = op.getType().getShape(), dynamic = getSlots(op.getSizes()),
          source = getSlot(op.getSource()), result = getSlot(op)] {
    SmallVector<int64_t, 5> sizes = getSizes(shape, dynamic);
    result->tensor = isSent && sizes != source->tensor->sizes
                         ? std::make_shared<Tensor>(
                               &ledger, sizes, source->tensor->elementBytes)
                         : source->tensor;
  };
}

auto CostModel::Interpreter::translate(scf::ForOp op) -> Action {
  return [body = translate(*op.getBody()),
          bounds =
              getSlots({op.getLowerBound(), op.getUpperBound(), op.getStep()}),
          index = getSlot(op.getInductionVar()),
          initial = getSlots(op.getInitArgs()),
          carried = getSlots(op.getRegionIterArgs()),
          yielded = getSlots(op.getYieldedValues()),
          results = getSlots(op.getResults())] {
    assign(carried, initial);
    for (index->number = bounds[0]->number; index->number < bounds[1]->number;
         index->number += bounds[2]->number) {
      body();
      assign(carried, yielded);
    }
    assign(results, carried);
    for (Slot *slot : llvm::concat<Slot *const>(carried, yielded))
      slot->tensor.reset();
  };
}

auto CostModel::Interpreter::translate(scf::IfOp op) -> Action {
  auto translateArm = [&](Block *arm) -> Action {
    return [body = translate(*arm),
            yielded = getSlots(arm->getTerminator()->getOperands()),
            results = getSlots(op.getResults())] {
      body();
      assign(results, yielded);
      for (Slot *slot : yielded)
        slot->tensor.reset();
    };
  };
  return [condition = getSlot(op.getCondition()),
          ifTrue = translateArm(op.thenBlock()),
          ifFalse = translateArm(op.elseBlock())] {
    (condition->number ? ifTrue : ifFalse)();
  };
}
