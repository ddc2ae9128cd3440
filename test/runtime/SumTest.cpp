//===- SumTest.cpp - Summing exchanges against brute force ----------------===//
//
// These run on the CPU and on GPUs, and compare bits. The reference rounds with
// attn-run's conversion of files, which shares no code with the runtime.
//
//===----------------------------------------------------------------------===//

#include "Conversion.h"
#include "Plan.h"

#include <cmath>
#include <cstring>
#include <map>

namespace attn::test {

static constexpr Plan::Sum allTypes[] = {
    {ATTN_F32, ATTN_F32}, {ATTN_F32, ATTN_F16},   {ATTN_F32, ATTN_BF16},
    {ATTN_F64, ATTN_F64}, {ATTN_BF16, ATTN_BF16}, {ATTN_BF16, ATTN_F32}};

static int64_t getBytes(attn_element_type type) {
  return type == ATTN_F64 ? 8 : type == ATTN_F32 ? 4 : 2;
}

/// Returns the bits of `value` in `type`.
static int64_t encode(double value, attn_element_type type) {
  auto bytes = std::as_bytes(std::span(&value, 1));
  Tensor tensor = toTensor(
      {NpyArray::Float, 8, {}, false, {bytes.begin(), bytes.end()}}, type);
  int64_t bits = 0;
  std::memcpy(&bits, tensor.data.data(), tensor.data.size());
  return bits;
}

static Shape getPosition(const Sets &box, Shape index) {
  for (size_t dim = 0; dim < box.size(); ++dim) {
    auto [start, block, stride, count] = box[dim];
    index[dim] = start + index[dim] / block * stride + index[dim] % block;
  }
  return index;
}

/// Returns values whose sums depend on their order, and many negative zeros.
static double pickValue(Random &random) {
  if (random.pick(0, 3) == 0)
    return -0.0;
  constexpr int64_t limit = int64_t(1) << 52;
  return std::ldexp(random.pick(-limit, limit), int(random.pick(-56, -48)));
}

/// Runs a sum twice. The ranks contribute the values of `next` in turn.
static void
checkSum(Team &team, const Plan &plan, const std::function<double()> &next,
         const std::function<Array(const Shape &, int64_t)> &makeArray) {
  auto [from, to] = *plan.sum;
  auto narrow = [&](double value) -> double {
    return from == ATTN_F64 ? value : float(value);
  };
  std::vector<Array> sources, destinations;
  std::map<int64_t, std::map<Shape, double>> sums; // By group and position.
  for (auto &[group, held, wanted] : plan.ranks) {
    destinations.push_back(makeArray(getLocalShape(wanted), getBytes(to)));
    sources.push_back(makeArray(getLocalShape(held), getBytes(from)));
    sources.back().fill([&](const Shape &index) {
      double value = narrow(next());
      if (from == ATTN_BF16)
        value = std::bit_cast<float>(uint32_t(encode(value, from) << 16));
      auto [sum, isFirst] =
          sums[group].emplace(getPosition(held, index), value);
      // f64 is wide enough that rounding twice gives the sum in f32.
      if (!isFirst)
        sum->second = narrow(sum->second + value);
      return encode(value, from);
    });
  }

  Program program = plan.makeProgram();
  std::vector<attn_buffer> results;
  for (int64_t rank = 0; rank < team.size(); ++rank) {
    const Plan::Rank &self = plan.ranks[rank];
    results.push_back(destinations[rank].upload(team, rank));
    destinations[rank].fill([&](const Shape &index) {
      return encode(sums[self.group][getPosition(self.wanted, index)], to);
    });
  }
  team.forEachRank([&](int64_t rank) {
    SCOPED_TRACE(concat("rank ", rank, ", kind ", plan.kind, ", to type ", to));
    attn_buffer source = sources[rank].upload(team, rank);
    attn_context *context = team.getContext(rank);
    for (int repeat = 0; repeat < 2; ++repeat) {
      check(attn_call(&program.function, context, nullptr, &source,
                      &results[rank]));
      EXPECT_TRUE(destinations[rank].matchesDevice());
    }
    EXPECT_TRUE(sources[rank].matchesDevice());
    checkStatistics(plan, rank, getBytes(from),
                    ask<attn_statistics>(attn_context_statistics, context));
  });
}

static Array makeDense(const Shape &shape, int64_t elementBytes) {
  View view = makeDenseView(0, shape, elementBytes);
  return {shape, Shape(view.strides, view.strides + shape.size()),
          elementBytes};
}

static Plan pickSum(int64_t rankCount, Random &random) {
  constexpr attn_rt_exchange_kind kinds[] = {
      ATTN_RT_SEND_RECV, ATTN_RT_REDUCE_SCATTER, ATTN_RT_ALL_REDUCE};
  Plan plan = pickPlan(ATTN_RT_ALL_GATHER, rankCount, random);
  plan.kind = kinds[random.pick(0, 2)];
  plan.sum = allTypes[random.pick(0, std::ssize(allTypes) - 1)];
  std::map<int64_t, Sets> firstOfGroup;
  for (auto &[group, held, wanted] : plan.ranks) {
    // A reduce-scatter is a gather backwards.
    std::swap(held, wanted);
    if (plan.kind == ATTN_RT_REDUCE_SCATTER)
      continue;
    for (size_t dim = 0; dim < held.size(); ++dim)
      for (Sets *box : {&held, &wanted})
        if (random.pick(0, 1))
          (*box)[dim] = random.pickSet(plan.shape[dim]);
    if (plan.kind == ATTN_RT_ALL_REDUCE)
      wanted = held = firstOfGroup.emplace(group, held).first->second;
  }
  // Rows that allow wide accesses.
  if (random.pick(0, 1)) {
    plan.shape.push_back(4 * random.pick(1, 2));
    for (Plan::Rank &rank : plan.ranks)
      for (Sets *box : {&rank.held, &rank.wanted})
        box->push_back(range(0, plan.shape.back()));
  }
  return plan;
}

static attn_status measure(Team &team, const Plan &plan, int64_t &bytes) {
  Program program = plan.makeProgram();
  return attn_call_workspace(&program.function, team.getContext(0), nullptr,
                             nullptr, nullptr, &bytes);
}

class Sum : public testing::TestWithParam<int> {
protected:
  Team team{GetParam(), getTestGpus()};
};

TEST_P(Sum, MatchesBruteForce) {
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed) {
    Random random(seed);
    checkSum(
        team, pickSum(team.size(), random), [&] { return pickValue(random); },
        [&](const Shape &shape, int64_t elementBytes) {
          return Array::withRandomLayout(shape, elementBytes, random);
        });
    EXPECT_FALSE(HasFailure()) << "with seed " << seed;
  }
  team.close();
}

// Messages and shares are used where they lie, and no partial sums are stored.
TEST_P(Sum, OfDenseViewsStagesOnlyWhatArrives) {
  for (auto kind : {ATTN_RT_REDUCE_SCATTER, ATTN_RT_ALL_REDUCE}) {
    Plan plan = planMatrix(kind, team.size(), 2, 64, {ATTN_F32, ATTN_BF16});
    int64_t bytes = -1;
    check(measure(team, plan, bytes));
    expectStaged(bytes, (team.size() - 1) * 2 * 64 * 4, team.size());
    Random random(1);
    checkSum(team, plan, [&] { return pickValue(random); }, makeDense);
  }
}

// Every message has all of 0, 6, 12 and 18, but in the order 0, 12, 6, 18.
TEST_P(Sum, ReordersMessages) {
  Plan::Rank rank{0, {{0, 3, 4, 18}}, {{0, 1, 6, 4}}};
  Random random(1);
  checkSum(
      team,
      {ATTN_RT_SEND_RECV, {24}, std::vector(team.size(), rank), allTypes[0]},
      [&] { return pickValue(random); }, makeDense);
}

TEST_P(Sum, OfScalarsHasNoDimensions) {
  for (auto kind : {ATTN_RT_SEND_RECV, ATTN_RT_ALL_REDUCE})
    checkSum(
        team, {kind, {}, std::vector<Plan::Rank>(team.size()), allTypes[1]},
        [] { return 1.5; }, makeDense);
}

// The later all-reduce is in place, and ends first.
TEST_P(Sum, OverlapsWithAnother) {
  Plan plan = planMatrix(ATTN_RT_ALL_REDUCE, team.size(), 1, 24, allTypes[0]);
  Program program(
      team.size(), ATTN_F32, {plan.shape}, {plan.shape, plan.shape},
      [&](attn_rt_call *call, int64_t rank, const int64_t *) {
        View input = bindWhole(call, 0, plan.shape);
        View inPlace = bindWhole(call, 2, plan.shape);
        attn_rt_exchange *sums[] = {
            plan.create(call, rank, input, bindWhole(call, 1, plan.shape)),
            plan.create(call, rank, inPlace, inPlace)};
        for (attn_rt_exchange *sum : sums)
          attn_rt_exchange_start(sum, 0);
        attn_rt_exchange_advance(sums[0]);
        attn_rt_exchange_wait(call, 1, &sums[1]);
        attn_rt_exchange_wait(call, 1, &sums[0]);
      });
  team.forEachRank([&](int64_t rank) {
    auto times = [](int64_t factor) {
      return [=](const Shape &index) {
        return encode(double(factor * (index[0] * 24 + index[1])), ATTN_F32);
      };
    };
    Array input = makeDense(plan.shape, 4), first = input, second = input;
    input.fill(times(1));
    second.fill(times(-3));
    attn_buffer buffers[] = {input.upload(team, rank), first.upload(team, rank),
                             second.upload(team, rank)};
    check(attn_call(&program.function, team.getContext(rank), nullptr, buffers,
                    buffers + 1));
    first.fill(times(team.size()));
    second.fill(times(-3 * team.size()));
    EXPECT_TRUE(first.matchesDevice());
    EXPECT_TRUE(second.matchesDevice());
  });
}

INSTANTIATE_TEST_SUITE_P(Ranks, Sum, testing::Values(1, 2, 3, 4, 6),
                         testing::PrintToStringParamName());

// Ties and their neighbours at every exponent, subnormals and overflow among
// them. The one row is also longer than a block of either device.
TEST(SumOfOne, RoundsToNearestEven) {
  std::vector<float> values = {INFINITY, -INFINITY};
  for (uint32_t exponent = 0; exponent < 255; ++exponent)
    for (int bit = 12; bit <= 23; ++bit)
      for (uint32_t fraction : {1U << bit, 3U << bit, -(1U << bit)})
        for (int nudge : {-1, 0, 1, 2})
          values.push_back(
              std::bit_cast<float>(uint32_t(bit) << 31 | exponent << 23 |
                                   ((fraction + nudge) & 0x7FFFFF)));
  Team team(1, getTestGpus());
  for (Plan::Sum types : allTypes)
    checkSum(
        team, planMatrix(ATTN_RT_SEND_RECV, 1, 1, std::ssize(values), types),
        [next = values.begin()]() mutable { return *next++; }, makeDense);
}

TEST(SumOfOne, KeepsNans) {
  Team team(1, getTestGpus());
  for (auto type : {ATTN_F16, ATTN_BF16}) {
    Plan plan = planMatrix(ATTN_RT_SEND_RECV, 1, 1, 2, {ATTN_F32, type});
    Program program = plan.makeProgram();
    Array source = makeDense(plan.shape, 4), result = makeDense(plan.shape, 2);
    // Rounding their bits would give an infinity and a zero.
    source.fill([](auto &index) { return index[1] ? 0x7F800001 : -1; });
    attn_buffer buffers[] = {source.upload(team, 0), result.upload(team, 0)};
    check(attn_call(&program.function, team.getContext(0), nullptr, buffers,
                    buffers + 1));
    result.fill([](auto &) { return 0x7FFF; });
    EXPECT_TRUE(result.matchesDevice());
  }
}

TEST(FaultySum, IsRefused) {
  Team team(2, getTestGpus());
  auto expectRefusal = [&](const Plan &plan, const char *text) {
    int64_t bytes = 0;
    EXPECT_THAT(measure(team, plan, bytes),
                failsWith(ATTN_INTERNAL_ERROR, text));
  };
  expectRefusal(planMatrix(ATTN_RT_ALL_REDUCE, 2, 1, 4, {ATTN_F64, ATTN_F32}),
                "sums from type 3 to type 2");
  expectRefusal(planMatrix(ATTN_RT_ALL_GATHER, 2, 1, 4, allTypes[0]),
                "that sums has the kind 1");
  Plan plan = planMatrix(ATTN_RT_ALL_REDUCE, 2, 1, 4, allTypes[0]);
  plan.ranks[1].wanted[1].start = 1;
  expectRefusal(plan, "the boxes of an all-reduce differ");
  plan.sum.reset();
  expectRefusal(plan, "that copies has the kind 4");
}

} // namespace attn::test
