//===- SendRecv.cpp - One step of a ring ----------------------------------===//

#include "Execution/SendRecv.h"
#include "Execution/Execution.h"

#include <algorithm>
#include <set>

namespace attn::runtime {

void SendRecv::start(std::span<const View *const> sources, int64_t to,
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
    if (!isDense(message)) {
      message = allocateLike(*source, execution.getWorkspace());
      toFree.push_back(toAddress(message.data));
      execution.copy(*source, message);
    }
    post(transfer.sends, to, message);
    message.sizes[dim] = size;
    post(
        transfer.receives, from,
        received.emplace_back(allocateLike(message, execution.getWorkspace())));
  }

  if (transfer.sends.empty() && transfer.receives.empty())
    return;
  std::set group{self, to, from};
  transfer.group.assign(group.begin(), group.end());
  pending = execution.start(transfer);
}

void SendRecv::count(attn_statistics &statistics) const {
  statistics.send_recv += !transfer.group.empty();
  for (const Message &message : transfer.receives)
    statistics.bytes_received += message.bytes;
}

bool SendRecv::adopt(Address piece) {
  if (std::ranges::none_of(transfer.sends, [&](const Message &message) {
        return execution.getWorkspace().holds(piece, message.data);
      }))
    return false;
  toFree.push_back(piece);
  return true;
}

std::span<const View> SendRecv::wait() {
  if (pending)
    blame(transfer.site, [&] { pending->wait(); });
  transfer.sends.clear();
  // Another transfer may be sending the same piece.
  for (Address piece : toFree)
    execution.free(piece);
  return received;
}

} // namespace attn::runtime
