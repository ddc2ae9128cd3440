//===- Ring.cpp - Blocks of keys that visit every rank --------------------===//

#include "Ring.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

void Ring::countSteps() {
  Expr keyLength(builder, problem.keyLength),
      queryLength(builder, problem.queryLength);
  steps = keyLength.like(size);
  stepsBack = steps - 1;
  SplitAttr split = problem.splits.keys;
  if (split != problem.splits.queries || split.getLayout() == Layout::Weighted)
    return;

  // Neighbouring chunks lie on neighbouring ranks.
  bool isZigzag = split.getLayout() == Layout::Zigzag;
  Expr chunk = split.getLayout() == Layout::Striped
                   ? keyLength.like(split.getBlock())
                   : max(divideUp(keyLength, isZigzag ? 2 * size : size), 1);
  auto countHops = [&](std::optional<int64_t> side) {
    for (Branch branch : selection.mask.getBranches())
      side = std::min(side.value_or(branch.segment), branch.segment - 1);
    if (!side)
      return stepsBack;
    return select(equal(queryLength, keyLength),
                  min(divideUp(chunk.like(*side), chunk), stepsBack),
                  stepsBack);
  };
  Band<int64_t> band = getBand();
  Expr back = countHops(band.left), ahead = countHops(band.right);
  if (isZigzag)
    back = ahead = max(back, ahead);
  steps = min(1 + back + ahead, steps);
  stepsBack = back;
}

std::optional<Gaps> Ring::getGaps() const {
  Band<int64_t> band = getBand();
  SplitAttr queries = problem.splits.queries, keys = problem.splits.keys;
  if (!band.hasBegin() || !band.hasEnd())
    return std::nullopt;
  if (queries.getLayout() == Layout::Zigzag)
    return Gaps::Zigzag;
  if (queries.getLayout() != Layout::Striped)
    return std::nullopt;

  auto getPeriod = [&](SplitAttr split) {
    return split.getBlock() * problem.mesh.countParts(split.getAxes());
  };
  bool keysRepeat =
      keys.getLayout() == Layout::Striped
          ? getPeriod(queries) % getPeriod(keys) == 0
          : keys.getLayout() != Layout::Zigzag && selection.isEverything();
  if (keysRepeat && getPeriod(queries) % band.segment.value_or(1) == 0)
    return Gaps::Striped;
  return std::nullopt;
}

/// What the queries of `rank` need of a part of the keys.
RowSets Ring::getNeeded(Value keyPart, Value rank) {
  SplitAttr split = problem.splits.queries;
  bool isOwn = rank == builder.getRank();
  Value part =
      isOwn ? problem.queries.rows
            : builder.createPositions({split}, problem.queryLength, rank);
  Value queries =
      isOwn ? selection.queries.rows : selection.selectRows(part, split);
  std::optional<Gaps> gaps = getGaps();
  return {selection.keys.heads,
          NeededKeysOp::create(
              builder, selection.selectRows(keyPart, problem.splits.keys),
              queries, problem.queryLength, problem.keyLength,
              selection.getReach(), gaps ? part : Value(),
              gaps ? GapsAttr::get(builder.getContext(), *gaps) : nullptr)};
}

Ring::Step Ring::getStep(Expr index) {
  Value self = builder.getRank();
  auto getNeighbor = [&](Expr hops) -> Value {
    return NeighborOp::create(
        builder, problem.mesh.getSymbol(),
        builder.getArrayAttr(llvm::to_vector_of<Attribute>(axes)), self, hops);
  };
  Expr hops = select(index <= stepsBack, index, size - steps + index);
  Value owner = getNeighbor(size - hops), user = getNeighbor(hops);
  Value extent = select((0 < index) & (index < steps),
                        {builder, problem.keyLength}, index.like(0));
  auto getKeys = [&](Value rank) {
    return builder.createPositions({problem.splits.keys}, extent, rank);
  };
  RowSets incoming = getNeeded(getKeys(owner), self);
  return {owner, user, incoming, getNeeded(getKeys(self), user)};
}

SmallVector<Value> Ring::takeRows(const RowSets &sets) const {
  SmallVector<Value> rows{problem.k};
  if (problem.v)
    rows.push_back(problem.v);
  return problem.take(rows, sets, problem.keys);
}

RowSets Ring::locate(RowSets sets) const {
  auto count = [&](Value set) {
    return Expr(builder, CountOp::create(builder, set));
  };
  Expr size = count(sets.rows), zero = size.like(0), offset = zero;
  if (getBand().hasBegin()) {
    Expr first(builder, PositionOp::create(builder, sets.rows, zero));
    Value below = RangeOp::create(builder, select(0 < size, first, zero));
    offset = count(ClipOp::create(builder, problem.keys.rows, below));
  }
  sets.slices = {{count(problem.batches)}, {count(sets.heads)}, {size, offset}};
  return sets;
}

Expr Ring::send(const Step &step) {
  SmallVector<Expr> transfer{{builder, nullptr}};
  auto sendRows = [&](const RowSets &sets) {
    SmallVector<Value> rows = takeRows(sets);
    transfer = {
        {builder, StartOp::create(builder, rows, step.user,
                                  CountOp::create(builder, step.incoming.rows),
                                  kRowDim, step.owner)}};
  };
  if (!selection.isEverything() || !getGaps()) {
    // The runtime packs a slice, together with whatever else then leaves.
    sendRows(selection.isEverything() ? locate(step.outgoing) : step.outgoing);
    return transfer.front();
  }
  auto count = [&](Value set) {
    return Expr(builder, CountOp::create(builder, set));
  };
  // A whole block needs no packing.
  branch(
      equal(count(step.outgoing.rows), count(problem.keys.rows)), {&transfer},
      [&] { sendRows(problem.keys); }, [&] { sendRows(step.outgoing); });
  return transfer.front();
}

Expr Ring::sendBack(const Step &step, ValueRange terms) {
  return {builder, StartOp::create(builder, terms, step.owner,
                                   CountOp::create(builder, step.outgoing.rows),
                                   kRowDim, step.user)};
}

SmallVector<Value> Ring::wait(Expr transfer, ValueRange models) {
  SmallVector<Type> types;
  for (Type model : models.getTypes()) {
    auto type = cast<RankedTensorType>(model);
    SmallVector<int64_t> shape(type.getShape());
    shape[kRowDim] = ShapedType::kDynamic;
    if (!selection.isEverything())
      shape[kHeadDim] = ShapedType::kDynamic;
    types.push_back(type.clone(shape));
  }
  return WaitOp::create(builder, types, Value(transfer)).getReceived();
}

void Ring::collect(const Step &step, Expr transfer,
                   SmallVectorImpl<Expr> &sums) {
  problem.update(sums, wait(transfer, llvm::to_vector_of<Value>(sums)),
                 step.outgoing, problem.keys, /*add=*/true);
}

void Ring::begin(SmallVectorImpl<Expr> &sums, Visit visit) {
  axes = problem.getRingAxes();
  size = problem.mesh.countParts(axes);
  if (size > 1) {
    countSteps();
    arriving = {send(getStep(steps.like(1)))};
  }

  // Only a copy is worth narrowing.
  RowSets own = selection.isEverything() || selection.keys.isStrided()
                    ? selection.keys
                    : getNeeded(problem.keys.rows, builder.getRank());
  KeyBlock block = getBlock(own, takeRows(own));
  if (!sums.empty() && Value(sums.front()))
    block.sums =
        problem.take(llvm::to_vector_of<Value>(sums), own, problem.keys);
  problem.update(sums, visit(block), own, problem.keys, /*add=*/false);
}

KeyBlock Ring::advance(Expr index, const Step &step) {
  SmallVector<Value> rows = wait(arriving.front(), takeRows(problem.keys));
  arriving = {send(getStep(index + 1))};
  return getBlock(step.incoming, rows);
}

void Ring::run(Carried carried, SmallVectorImpl<Expr> &sums, Visit visit) {
  begin(sums, visit);
  if (size == 1)
    return;

  SmallVector<Expr> returning;
  if (!sums.empty()) {
    Step none = getStep(steps.like(0));
    returning = {sendBack(none, llvm::map_to_vector(sums, [&](Expr sum) {
                            return problem.createRows(sum, none.incoming,
                                                      problem.keys);
                          }))};
  }
  carried.append({&sums, &arriving, &returning});
  loop(steps.like(1), steps, carried, [&](Expr index) {
    Step step = getStep(index);
    SmallVector<Value> terms = visit(advance(index, step));
    if (sums.empty())
      return;
    collect(getStep(index - 1), returning.front(), sums);
    returning = {sendBack(step, terms)};
  });
  wait(arriving.front(), takeRows(problem.keys));
  if (!sums.empty())
    collect(getStep(steps - 1), returning.front(), sums);
}

KeyBlock Ring::runUntilLast(Carried carried, Visit visit) {
  SmallVector<Expr> noSums;
  begin(noSums, visit);
  assert(size > 1 && "the own block is the last");
  Expr last = max(steps - 1, 1);
  carried.push_back(&arriving);
  if (!isOneInteger(Value(last)))
    loop(last.like(1), last, carried,
         [&](Expr index) { visit(advance(index, getStep(index))); });
  return getBlock(getStep(last).incoming,
                  wait(arriving.front(), takeRows(problem.keys)));
}
