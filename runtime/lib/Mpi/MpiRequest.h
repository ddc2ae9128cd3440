//===- MpiRequest.h - One message in flight ---------------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_MPI_MPIREQUEST_H
#define ATTN_RUNTIME_MPI_MPIREQUEST_H

#include "Mpi/Mpi.h"

#include <memory>

namespace attn::runtime {

/// MPI cannot take back a message that has begun, so one that is given up keeps
/// its memory until the process ends.
class MpiRequest {
public:
  using Buffer = std::shared_ptr<std::string>;

  enum Direction { Send, Receive };

  struct Envelope {
    Mpi::Handle communicator;
    int peer, tag;
  };

  /// Moves `bytes` of `buffer`, from `offset` on.
  MpiRequest(Direction direction, const Envelope &envelope, Buffer buffer,
             size_t offset, int bytes);
  MpiRequest(const MpiRequest &) = delete;
  ~MpiRequest();

  /// Lets MPI make progress, and returns whether the message is complete.
  bool test();

  const Direction direction;
  const int peer;

private:
  Buffer buffer;
  int bytes;
  Mpi::Handle handle = 0;
  bool isActive = true;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_MPI_MPIREQUEST_H
