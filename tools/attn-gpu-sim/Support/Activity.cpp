//===- Activity.cpp - One entry of a profile ------------------------------===//

#include "Support/Activity.h"

#include <istream>
#include <limits>
#include <ostream>

namespace attn::sim {

uint64_t Activity::countLinkBytes(bool isSent) const {
  uint64_t bytes = 0;
  for (const Message &message : messages)
    bytes += message.isSent == isSent ? message.bytes : 0;
  return bytes;
}

/// Calls `visit` with the fields, some at a time. It may change them, and so
/// serves for reading as for writing.
template <typename Visit>
static void visitFields(Activity &activity, Visit visit) {
  size_t messages = activity.messages.size(), shares = activity.shares.size();
  visit(activity.kind, activity.name, activity.device, activity.stream,
        activity.blocks, activity.workItems, activity.tensorFlops,
        activity.instructions, activity.sharedBytes, activity.sectors,
        activity.bytesRead, activity.bytesWritten, activity.start,
        activity.seconds, messages, shares);
  activity.messages.resize(messages);
  activity.shares.resize(shares);
  for (Message &message : activity.messages)
    visit(message.isSent, message.peer, message.bytes);
  for (Share &share : activity.shares)
    visit(share.workItems, share.seconds);
}

std::ostream &operator<<(std::ostream &out, const Activity &activity) {
  out.precision(std::numeric_limits<double>::max_digits10);
  Activity copy = activity;
  visitFields(copy, [&](auto &...fields) { ((out << fields << ' '), ...); });
  return out;
}

std::istream &operator>>(std::istream &in, Activity &activity) {
  visitFields(activity, [&](auto &...fields) { (in >> ... >> fields); });
  return in;
}

} // namespace attn::sim
