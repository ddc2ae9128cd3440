//===- CustomCommunicatorTest.cpp - A caller's own transport --------------===//

#include "Harness.h"

#include <cstring>

namespace attn::test {
namespace {

/// Rank 0 of two, whose peer sends back whatever it gets.
class CustomCommunicator : public testing::Test {
protected:
  void SetUp() override {
    transport.struct_size = sizeof transport;
    transport.rank_count = 2;
    transport.state = this;
    transport.start = [](void *state, int64_t sendCount,
                         const attn_message *sends, int64_t receiveCount,
                         const attn_message *receives, void **transfer) {
      auto &self = *static_cast<CustomCommunicator *>(state);
      EXPECT_EQ(sendCount + receiveCount, 2);
      EXPECT_EQ(sends->peer + receives->peer, 2);
      std::memcpy(receives->data, sends->data, receives->bytes);
      *transfer = &self.waits;
      return self.startProblem;
    };
    transport.wait = [](void *state, void *transfer) {
      ++*static_cast<int *>(transfer);
      return static_cast<CustomCommunicator *>(state)->waitProblem;
    };
    attn_context_params params = {};
    params.struct_size = sizeof params;
    check(attn_communicator_create_custom(&transport, &communicator));
    params.communicator = communicator;
    check(attn_context_create(&params, &context));
  }

  void TearDown() override {
    check(attn_context_destroy(context));
    check(attn_communicator_destroy(communicator));
  }

  attn_status echo() {
    Program program(2, ATTN_I32, {{1}}, {{1}}, [](attn_rt_call *call, auto...) {
      View source = bindWhole(call, 0, {1}), received;
      View result = bindWhole(call, 1, {1});
      const View *sources[] = {&source};
      attn_rt_transfer_wait(
          call,
          attn_rt_transfer_start(call, "echo.mlir:1:2", 1, sources, 1, 1, 0, 1),
          1, &received);
      attn_rt_copy(call, &received, &result);
    });
    attn_buffer buffers[] = {{&sent, nullptr}, {&echoed, nullptr}};
    return attn_call(&program.function, context, nullptr, buffers, buffers + 1);
  }

  attn_transport transport = {};
  attn_communicator *communicator = nullptr;
  attn_context *context = nullptr;
  const char *startProblem = nullptr, *waitProblem = nullptr;
  int32_t sent = 7, echoed = 0;
  int waits = 0;
};

} // namespace

TEST_F(CustomCommunicator, CarriesMessages) {
  EXPECT_EQ(echo(), ATTN_OK);
  EXPECT_EQ(echoed, sent);
  // The ranks compare calls first: at start-up, and then with their peers.
  EXPECT_EQ(waits, 3);
  EXPECT_EQ(echo(), ATTN_OK);
  EXPECT_EQ(waits, 5);
}

TEST_F(CustomCommunicator, HandsTheTimeoutToTheTransport) {
  static double limit;
  TearDown();
  transport.wait_for = [](void *, void *, double seconds) {
    limit = seconds;
    return "too late";
  };
  SetUp();
  check(attn_communicator_set_timeout(communicator, 2.5));
  EXPECT_THAT(echo(), failsWith(ATTN_COMMUNICATION_ERROR,
                                "echo.mlir:1:2: send_recv: too late"));
  EXPECT_EQ(limit, 2.5);
  EXPECT_EQ(waits, 0);
}

TEST_F(CustomCommunicator, ReportsAFailedStartAndStaysAborted) {
  startProblem = "no route";
  EXPECT_THAT(echo(), failsWith(ATTN_COMMUNICATION_ERROR,
                                "echo.mlir:1:2: send_recv: no route"));
  EXPECT_EQ(waits, 0);
  startProblem = nullptr;
  EXPECT_THAT(echo(), failsWith(ATTN_ABORTED, "no route"));
}

TEST_F(CustomCommunicator, ReportsAFailedWait) {
  waitProblem = "the peer has gone";
  EXPECT_THAT(echo(), failsWith(ATTN_COMMUNICATION_ERROR, waitProblem));
  EXPECT_EQ(waits, 1);
}

TEST_F(CustomCommunicator, RefusesAnIncompleteTransport) {
  attn_communicator *other = nullptr;
  transport.rank = 2;
  EXPECT_THAT(attn_communicator_create_custom(&transport, &other),
              failsWith(ATTN_INVALID_ARGUMENT, "there is no rank 2 among 2"));
  transport.rank = 1;
  transport.wait = nullptr;
  EXPECT_THAT(attn_communicator_create_custom(&transport, &other),
              failsWith(ATTN_INVALID_ARGUMENT, "both start and wait"));
}

} // namespace attn::test
