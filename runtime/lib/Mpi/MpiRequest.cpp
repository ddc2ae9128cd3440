//===- MpiRequest.cpp - One message in flight -----------------------------===//

#include "Mpi/MpiRequest.h"

#include <mutex>
#include <vector>

namespace attn::runtime {

MpiRequest::MpiRequest(Direction direction, const Envelope &envelope,
                       Buffer buffer, size_t offset, int bytes)
    : direction(direction), peer(envelope.peer), buffer(std::move(buffer)),
      bytes(bytes) {
  char *data = this->buffer->data() + offset;
  Mpi::Handle type = Mpi::get().byte;
  if (direction == Send)
    ATTN_MPI(MPI_Isend, data, bytes, type, peer, envelope.tag,
             envelope.communicator, &handle);
  else
    ATTN_MPI(MPI_Irecv, data, bytes, type, peer, envelope.tag,
             envelope.communicator, &handle);
}

MpiRequest::~MpiRequest() {
  const Mpi &mpi = Mpi::get();
  if (!isActive || !mpi.isRunning())
    return;
  auto turn = Mpi::takeTurn();
  if (direction == Receive)
    mpi.MPI_Cancel(&handle);
  int isComplete = 0;
  Mpi::Status status;
  mpi.MPI_Test(&handle, &isComplete, &status);
  if (isComplete)
    return;
  deferErrors([&] {
    // Never destroyed: an exit handler may still finalise MPI.
    static auto &abandoned = *new std::vector<Buffer>;
    static std::mutex mutex;
    std::lock_guard lock(mutex);
    abandoned.push_back(buffer);
  });
}

bool MpiRequest::test() {
  if (!isActive)
    return true;
  int isComplete = 0, count = bytes;
  Mpi::Status status;
  auto turn = Mpi::takeTurn();
  int result = Mpi::get().MPI_Test(&handle, &isComplete, &status);
  isActive = result == 0 && !isComplete;
  Mpi::check(result, "MPI_Test");
  if (isComplete && direction == Receive)
    ATTN_MPI(MPI_Get_count, &status, Mpi::get().byte, &count);
  if (count != bytes)
    throw Error(ATTN_COMMUNICATION_ERROR, "rank ", peer, " sent ", count,
                " bytes instead of ", bytes);
  return isComplete;
}

} // namespace attn::runtime
