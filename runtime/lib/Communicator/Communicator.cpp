//===- Communicator.cpp - Moving bytes between ranks ----------------------===//

#include "Communicator/Communicator.h"
#include "Device/Cpu/CpuDevice.h"

namespace attn::runtime {

/// Negative until it is set.
static std::atomic<Seconds> defaultTimeout = Seconds(-1);

Seconds getDefaultTimeout() {
  Seconds timeout = defaultTimeout;
  return timeout < Seconds(0) ? getEnvironmentTimeout() : timeout;
}

void setDefaultTimeout(Seconds timeout) { defaultTimeout = timeout; }

void Communicator::moveOnHost(Device &, const Transfer &transfer) {
  std::unique_ptr<Device> host = createCpuDevice(/*threadCount=*/1);
  std::unique_ptr<PendingTransfer> pending;
  // Peers get the cause before the transfer is torn down.
  abortOnFailure(this, [&] {
    blame(transfer.site, [&] {
      pending = start(*host, transfer);
      pending->wait();
    });
  });
}

void abortAndRethrow(Communicator *communicator) {
  if (!communicator || communicator->rankCount == 1)
    throw;
  Error error = Error::current();
  // A GPU that has met another call than its own only says that it stopped.
  if (error.status == ATTN_DEVICE_ERROR)
    communicator->checkHealth();
  communicator->abort(concat("rank ", communicator->rank, ": ", error.what()));
  deferErrors([&] { communicator->tellPeers(); });
  throw;
}

} // namespace attn::runtime
