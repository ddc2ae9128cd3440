//===- SendRecv.cpp - One step of a ring ----------------------------------===//

#include "Execution/SendRecv.h"
#include "Execution/Execution.h"

#include <algorithm>
#include <set>

namespace attn::runtime {

void SendRecv::plan(std::span<const View *const> sources, int64_t to,
                    int64_t from, int64_t dim, int64_t size) {
  int64_t self = execution.getRank();
  auto post = [&](std::vector<Message> &messages, int64_t peer,
                  const View &view) {
    if (isEmpty(view))
      return;
    require(peer != self, "rank ", self, " cannot send to itself");
    messages.push_back({peer, toAddress(view.data),
                        getDenseBytes(getSizes(view), view.element_bytes)});
  };
  for (const View *source : sources) {
    requireOfLibrary(dim >= 0 && dim < source->dim_count && size >= 0,
                     "a transfer has the size ", size, " in dimension ", dim);
    View message = *source;
    if (!isEmpty(message) && !isDense(message)) {
      message = allocateLike(*source, execution.getWorkspace());
      toFree.push_back(toAddress(message.data));
      packing.push_back(StridedCopy::between(*source, message));
    }
    post(transfer.sends, to, message);
    message.sizes[dim] = size;
    post(
        transfer.receives, from,
        received.emplace_back(allocateLike(message, execution.getWorkspace())));
  }

  std::set group{self, to, from};
  transfer.group.assign(group.begin(), group.end());
}

void SendRecv::count(attn_statistics &statistics) const {
  statistics.send_recv += hasMessages();
  for (const Message &message : transfer.receives)
    statistics.bytes_received += message.bytes;
}

bool SendRecv::adopt(Address piece) {
  auto isInPiece = [&](Address data) {
    return execution.getWorkspace().holds(piece, data);
  };
  if (std::ranges::none_of(transfer.sends, isInPiece, &Message::data) &&
      std::ranges::none_of(packing, isInPiece, [](const StridedCopy &copy) {
        return copy.start.addresses[StridedCopy::Source];
      }))
    return false;
  toFree.push_back(piece);
  return true;
}

std::span<const View> SendRecv::finish() {
  transfer.sends.clear();
  // Another transfer may be sending the same piece.
  for (Address piece : toFree)
    execution.free(piece);
  return received;
}

} // namespace attn::runtime
