//===- Ring.cpp - Blocks of keys that visit every rank --------------------===//

#include "Ring.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

bool Ring::crossesNodes(const LocalProblem &problem) {
  Axes axes = problem.getRingAxes();
  int64_t near = problem.mesh.countNearParts(axes);
  // Under a window or dilation, few ranks of a node need the same rows.
  bool isLocal = problem.mask && (problem.mask.isDilated() ||
                                  problem.mask.getLeft() != MaskAttr::kOpen);
  return !isLocal && near > 1 && near < problem.mesh.countParts(axes);
}

bool Ring::defersOwnKeys(const LocalProblem &problem) {
  // In a longer ring, one transfer is not worth three more launches.
  constexpr int64_t kLongest = 4;
  int64_t size = problem.mesh.countParts(problem.getRingAxes());
  return problem.hasOnlyEverything() && !crossesNodes(problem) && size > 1 &&
         size <= kLongest;
}

Ring::Ring(const LocalProblem &problem, const Selection &selection)
    : problem(problem), builder(problem.builder), selection(selection),
      size(problem.mesh.countParts(problem.getRingAxes())) {
  if (!crossesNodes(problem))
    return;
  role = Role::Outer;
  nodeSize = problem.mesh.countNearParts(problem.getRingAxes());
  size /= nodeSize;
}

void Ring::countSteps() {
  Expr keyLength(builder, problem.keyLength),
      queryLength(builder, problem.queryLength);
  steps = keyLength.like(size);
  stepsBack = steps - 1;
  SplitAttr split = problem.splits.keys;
  if (role != Role::Only || split != problem.splits.queries ||
      split.getLayout() == Layout::Weighted || split.isBalanced())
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
  bool keysRepeat = keys.getLayout() == Layout::Striped
                        ? getPeriod(queries) % getPeriod(keys) == 0
                        : keys.isConsecutive() && selection.isEverything();
  if (keysRepeat && getPeriod(queries) % band.segment.value_or(1) == 0)
    return Gaps::Striped;
  return std::nullopt;
}

static Value createNeighbor(const LocalProblem &problem, Value rank,
                            Expr hops) {
  return NeighborOp::create(
      problem.builder, problem.mesh.getSymbol(),
      problem.builder.getArrayAttr(
          llvm::to_vector_of<Attribute>(problem.getRingAxes())),
      rank, hops);
}

/// The rank that is `hops` places after `rank` in its node, going round.
static Value createNeighborInNode(const LocalProblem &problem, Value rank,
                                  Expr hops, int64_t nodeSize) {
  Axes axes = problem.getRingAxes();
  Expr place =
      problem.mesh.getPartIndex(Expr(problem.builder, rank), axes) % nodeSize;
  return createNeighbor(problem, rank,
                        (place + hops) % nodeSize +
                            problem.mesh.countParts(axes) - place);
}

Value Ring::getNeighbor(Value rank, Expr hops) const {
  return role == Role::Inner ? createNeighborInNode(problem, rank, hops, size)
                             : createNeighbor(problem, rank, hops * nodeSize);
}

Value Ring::getKeys(Value rank, Value extent) const {
  if (!outer)
    return builder.createPositions({problem.splits.keys}, extent, rank);
  Value part = outer->getKeys(
      outer->getNeighbor(rank, outer->size - outer->current), extent);
  if (isZeroInteger(Value(outer->current)))
    return part;
  return outer->getNeeded(part, builder.getRank()).rows;
}

Value Ring::getNodeQueries(Value rank) const {
  Expr zero(builder, builder.getConstant(0));
  SmallVector<Expr> end{zero};
  loop(zero, zero.like(nodeSize), {&end}, [&](Expr hops) {
    Value part = builder.createPositions(
        {problem.splits.queries}, problem.queryLength,
        createNeighborInNode(problem, rank, hops, nodeSize));
    Expr count(builder, CountOp::create(builder, part));
    Expr last(builder, PositionOp::create(builder, part, max(count - 1, 0)));
    end = {select(0 < count, max(end.front(), last + 1), end.front())};
  });
  return RangeOp::create(builder, end.front());
}

/// What the queries of `rank`, or of its node, need of a part of the keys.
RowSets Ring::getNeeded(Value keyPart, Value rank) const {
  if (role == Role::Outer)
    return {selection.keys.heads,
            NeededKeysOp::create(builder, keyPart, getNodeQueries(rank),
                                 problem.queryLength, problem.keyLength,
                                 selection.getReach(), /*part=*/nullptr,
                                 /*gaps=*/nullptr)};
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
  // Under `zigzag`, all queries see half of a block from a rank behind. As the
  // last step, that finishes every row anyway, and sends the fewest gradients.
  bool isReversed =
      role == Role::Only && problem.splits.keys.getLayout() == Layout::Zigzag;
  Expr place = isReversed ? max(steps - index, 0) : index;
  Expr hops = select(place <= stepsBack, place, size - steps + place);
  Value owner = getNeighbor(self, size - hops), user = getNeighbor(self, hops);
  Value extent = select((0 < index) & (index < steps),
                        {builder, problem.keyLength}, index.like(0));
  RowSets incoming = getNeeded(getKeys(owner, extent), self);
  return {owner, user, incoming, getNeeded(getKeys(self, extent), user)};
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

void Ring::startFirstTransfer() {
  countSteps();
  current = steps.like(0);
  arriving = {send(getStep(steps.like(1)))};
}

RowSets Ring::getOwn() const {
  if (selection.isEverything())
    return problem.keys;
  // Only a copy is worth narrowing.
  return selection.keys.isStrided()
             ? selection.keys
             : getNeeded(problem.keys.rows, builder.getRank());
}

std::pair<RowSets, RowSets> Ring::halveOwn() const {
  constexpr int64_t kTile = 128;
  auto count = [&](Value set) {
    return Expr(builder, CountOp::create(builder, set));
  };
  auto slice = [&](Expr begin, Expr size) -> RowSets {
    Expr one = size.like(1);
    return {
        problem.keys.heads,
        SubsetOp::create(builder, problem.keys.rows,
                         RunOp::create(builder, begin, one, one, size)),
        {{count(problem.batches)}, {count(problem.keys.heads)}, {size, begin}}};
  };
  Expr all = count(problem.keys.rows),
       half = min(divideUp(all, 2 * kTile) * kTile, all);
  return {slice(all.like(0), half), slice(half, all - half)};
}

void Ring::visitOwn(const RowSets &own, SmallVectorImpl<Expr> &sums,
                    Visit visit) const {
  KeyBlock block = getBlock(own, takeRows(own));
  if (!sums.empty() && Value(sums.front()))
    block.sums =
        problem.take(llvm::to_vector_of<Value>(sums), own, problem.keys);
  problem.update(sums, visit(block), own, problem.keys, /*add=*/false);
}

KeyBlock Ring::advance(Expr index, const Step &step) {
  SmallVector<Value> rows = wait(arriving.front(), takeRows(problem.keys));
  arriving = {send(getStep(index + 1))};
  current = index;
  return getBlock(step.incoming, rows);
}

SmallVector<Value> Ring::visitNode(const KeyBlock &block,
                                   const Carried &carried, size_t sumCount,
                                   Visit visit) const {
  LocalProblem relayed = problem;
  relayed.keys = block.sets;
  relayed.k = block.k;
  relayed.v = block.v;
  Ring inner(relayed, selection);
  inner.role = Role::Inner;
  inner.outer = this;
  inner.size = nodeSize;
  SmallVector<Expr> sums(sumCount, {builder, nullptr});
  inner.runSteps(carried, sums, visit);
  return llvm::to_vector_of<Value>(sums);
}

void Ring::run(const Carried &carried, SmallVectorImpl<Expr> &sums,
               Visit visit) {
  if (role == Role::Only)
    return runSteps(carried, sums, visit);
  runSteps(carried, sums, [&](const KeyBlock &block) {
    return visitNode(block, carried, sums.size(), visit);
  });
}

void Ring::runSteps(Carried carried, SmallVectorImpl<Expr> &sums, Visit visit) {
  if (size == 1)
    return visitOwn(getOwn(), sums, visit);
  startFirstTransfer();
  // Under a causal mask the earlier rows are more work, as gradients are more
  // bytes than keys.
  std::optional<RowSets> deferred;
  RowSets first = getOwn();
  if (!sums.empty() && defersOwnKeys(problem))
    std::tie(deferred, first) = halveOwn();
  visitOwn(first, sums, visit);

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
  if (deferred)
    visitOwn(*deferred, sums, visit);
  if (!sums.empty())
    collect(getStep(steps - 1), returning.front(), sums);
}

KeyBlock Ring::runUntilLast(Carried carried, Visit visit) {
  SmallVector<Expr> noSums;
  assert(size > 1 && "the own block is the last");
  startFirstTransfer();
  visitOwn(getOwn(), noSums, visit);
  Expr last = max(steps - 1, 1);
  carried.push_back(&arriving);
  if (!isOneInteger(Value(last)))
    loop(last.like(1), last, carried,
         [&](Expr index) { visit(advance(index, getStep(index))); });
  return getBlock(getStep(last).incoming,
                  wait(arriving.front(), takeRows(problem.keys)));
}
