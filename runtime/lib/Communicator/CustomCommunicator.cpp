//===- CustomCommunicator.cpp - Ranks joined by a caller's functions ------===//

#include "Communicator/Communicator.h"

#include <utility>

namespace attn::runtime {
namespace {

void checkTransport(const char *problem) {
  if (problem)
    throw Error(ATTN_COMMUNICATION_ERROR, problem);
}

std::vector<attn_message> toPublic(const std::vector<Message> &messages) {
  std::vector<attn_message> converted;
  converted.reserve(messages.size());
  for (auto [peer, data, bytes] : messages)
    converted.push_back({peer, toPointer(data), bytes});
  return converted;
}

class CustomTransfer final : public PendingTransfer {
public:
  CustomTransfer(const attn_transport &transport, const Transfer &transfer,
                 Seconds timeout)
      : transport(transport), timeout(timeout), sends(toPublic(transfer.sends)),
        receives(toPublic(transfer.receives)),
        isOpen(!sends.empty() || !receives.empty()) {
    if (isOpen)
      checkTransport(transport.start(transport.state, std::ssize(sends),
                                     sends.data(), std::ssize(receives),
                                     receives.data(), &handle));
  }

  // Only a call that has failed leaves a transfer open, so a second failure
  // adds nothing, and is not worth another timeout.
  ~CustomTransfer() override {
    timeout = std::chrono::milliseconds(100);
    close();
  }

  void wait() override { checkTransport(close()); }

private:
  const char *close() {
    if (!std::exchange(isOpen, false))
      return nullptr;
    return transport.wait_for
               ? transport.wait_for(transport.state, handle, timeout.count())
               : transport.wait(transport.state, handle);
  }

  const attn_transport &transport;
  Seconds timeout;
  std::vector<attn_message> sends, receives;
  bool isOpen;
  void *handle = nullptr;
};

class CustomCommunicator final : public Communicator {
public:
  explicit CustomCommunicator(const attn_transport &transport)
      : Communicator(transport.rank, transport.rank_count),
        transport(transport) {}

  void attach(const Device &device) override {
    require(device.getKind() == ATTN_DEVICE_CPU,
            "a custom communicator is for the CPU, not for ",
            device.describe());
  }

  std::unique_ptr<PendingTransfer> start(Device &device,
                                         const Transfer &transfer) override {
    checkHealth();
    return std::make_unique<CustomTransfer>(transport, transfer, timeout);
  }

private:
  attn_transport transport;
};

} // namespace

std::unique_ptr<Communicator>
createCustomCommunicator(const attn_transport &transport) {
  return std::make_unique<CustomCommunicator>(transport);
}

} // namespace attn::runtime
