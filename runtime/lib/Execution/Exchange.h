//===- Exchange.h - From boxes to messages ----------------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_EXCHANGE_H
#define ATTN_RUNTIME_EXECUTION_EXCHANGE_H

#include "Execution/Shipment.h"
#include "Layout/Overlap.h"

#include <utility>

struct attn_rt_exchange {};

namespace attn::runtime {

/// A rank sends each member the overlap of what it holds with what that member
/// wants. A message that is not already packed in its view is staged in the
/// workspace. Subclasses decide what becomes of the messages that arrive.
class Exchange : public attn_rt_exchange, protected Shipment {
public:
  Exchange(const Exchange &) = delete;
  virtual ~Exchange() = default;

  /// Sets the collective that errors name.
  void reportAs(attn_rt_exchange_kind kind);

  /// See `attn_rt_exchange_add_member`.
  void addMember(int64_t rank, const IndexSet *held, const IndexSet *wanted,
                 const int64_t *runs = nullptr);
  /// `flags` are `attn_rt_exchange_flag`s.
  void start(int64_t flags = 0);
  virtual void advance() {}
  /// Their destinations are completed by one kernel, as far as that copies.
  static void waitForAll(std::span<Exchange *const> exchanges);

  /// Adds an exchange that has started to `statistics`.
  void count(attn_statistics &statistics) const;

  virtual int64_t getBytesReceived() const;

  Execution &execution;
  const char *const location;

protected:
  /// What a member, given by its index in the group, has for this rank.
  struct Arrival {
    size_t member;
    Overlap overlap;
  };

  Exchange(Execution &execution, const char *location,
           attn_rt_exchange_kind kind, const View &source,
           const View &destination);

  /// Plans the messages and starts them.
  virtual void begin() = 0;

  /// Completes the destination once the messages have arrived, but for the
  /// copies that it notes.
  virtual void finish() = 0;

  Box getBox(Side side, size_t member) const;
  bool wantSame(size_t lhs, size_t rhs) const;
  int64_t getBytes(const Overlap &overlap) const;

  /// Returns those that are not empty, in the order of the group.
  std::vector<Arrival> findArrivals() const;
  void planSends();

  /// Returns workspace that lasts until the end of the wait.
  Address stage(int64_t bytes);
  View stageDense(const View &shape, int64_t elementBytes);
  /// These only note their copies, so that all share a kernel.
  /// @{
  void pack(const Overlap &overlap, Address message);
  void copy(const Overlap &overlap, Side from, const View &fromView, Side to,
            const View &toView);
  /// @}
  std::vector<StridedCopy> takeCopies() { return std::exchange(copies, {}); }
  /// Lets the messages leave, after the copies that were noted.
  void post();

  View source, destination;
  std::optional<size_t> self;
  int64_t flags = 0;

private:
  std::vector<StridedCopy> copies;
  /// For `Held` and `Wanted`, the members' boxes one after the other, and the
  /// runs in each dimension of one.
  std::vector<IndexSet> boxes[2];
  std::vector<int64_t> runCounts[2];
  std::vector<Address> staging;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_EXCHANGE_H
