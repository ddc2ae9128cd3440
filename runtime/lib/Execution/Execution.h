//===- Execution.h - One run of a compiled body -----------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_EXECUTION_H
#define ATTN_RUNTIME_EXECUTION_EXECUTION_H

#include "Communicator/Communicator.h"
#include "Execution/Alarm.h"
#include "Execution/Exchange.h"
#include "Execution/SendRecv.h"
#include "Execution/Workspace.h"
#include "Support/Error.h"
#include "attn/Documents/Documents.h"

#include <list>
#include <unordered_map>

struct attn_rt_call {};

namespace attn::runtime {

/// What the caller asks for. Dry runs may lack the buffers.
struct Call {
  const attn_function &function;
  const int64_t *extents;
  const attn_buffer *arguments = nullptr;
  const attn_buffer *results = nullptr;
  int64_t rank = 0;
  attn_rt_body *body = nullptr;
  int64_t concurrency = 1;
};

/// The arguments of `attn_rt_launch`.
struct Launch {
  const attn_rt_kernel &kernel;
  int64_t blocks;
  std::span<const attn_rt_operand> operands;
  std::span<const int64_t> scalars;

  std::span<const attn_rt_tensor_map> getMaps() const {
    return {kernel.maps, size_t(kernel.map_count)};
  }
};

struct Constant {
  int64_t id;
  const void *data;
  int64_t bytes;
};

/// A GPU's copies of constants, by their ids.
using ConstantCopies = std::unordered_map<int64_t, void *>;

/// What has to be in place before a call runs.
struct Needs {
  /// The workspace has these three pieces, in this order.
  int64_t temporaryBytes = 0, productBytes = 0, comparisonBytes = 0;
  int64_t getWorkspaceBytes() const {
    return temporaryBytes + productBytes + comparisonBytes;
  }

  std::vector<attn_rt_kernel> kernels;
  std::vector<Constant> constants;
  bool hasProducts = false;
  bool hasAlarms = false;
  bool hasBackgroundTransfers = false;
  /// The ranks that this one has messages with, in ascending order.
  std::vector<int64_t> peers;
  Site firstSite;
};

/// What a context gives a call that runs for real.
struct Resources {
  Device &device;
  Communicator *communicator;
  Workspace temporaries;
  Address productScratch;
  const ConstantCopies &constants;
  Alarm *alarm;
};

/// Serves the requests of a body. A dry run takes the same decisions as a real
/// one but has no device to give the work to.
class Execution : public attn_rt_call {
public:
  /// Returns the rank's part of each argument and result.
  static std::vector<attn_part_info> describe(const Call &call);
  static Needs measure(const Call &call);
  static attn_statistics run(const Call &call, const Resources &resources);

  /// Serves a request unless an earlier one has failed. A failure cannot unwind
  /// through the body, so it is kept until that returns.
  template <typename Request>
  void attempt(const char *location, Request request) noexcept {
    try {
      if (!failure)
        request();
    } catch (...) {
      failure = std::current_exception();
      failureLocation = failureLocation ? failureLocation : location;
    }
  }

  /// Runs `action` for the op at `location`, which a failure then names.
  template <typename Action>
  void locate(const char *location, Action action) {
    const char *outer = std::exchange(failureLocation, location);
    action();
    failureLocation = outer;
  }

  /// See `attn_rt_bind`.
  View bind(int64_t tensor, const int64_t *extents, const IndexSet *sets,
            const int64_t *runs);
  Documents &getDocuments();
  void launch(const Launch &launch);
  void copy(const View &source, const View &destination);
  /// The copies may run in any order.
  void copy(std::vector<StridedCopy> copies);
  void sum(const StridedSum &sum);
  void multiply(const Gemm &gemm);
  Address getConstant(const Constant &constant);
  attn_rt_alarm getAlarm(const char *location, const char *message);
  /// On the CPU, a kernel that has failed a check ends the call at once.
  void checkAlarm();

  /// Returns null if only the parts are asked for.
  Exchange *addExchange(std::unique_ptr<Exchange> exchange);
  void startExchange(Exchange &exchange, int64_t flags);
  /// Waits for the exchanges and destroys them.
  void finishExchanges(std::span<Exchange *const> finished);

  SendRecv &startSendRecv(const char *location,
                          std::span<const View *const> sources, int64_t to,
                          int64_t from, int64_t dim, int64_t size);
  /// Waits for the transfer and destroys it.
  void finishSendRecv(const attn_rt_transfer *handle, std::span<View> received);
  /// Frees a piece of the workspace as soon as no transfer sends it.
  void free(Address piece);

  /// See `Device::checkArrivals`.
  void checkArrivals();

  /// The shipment leaves before any other work, with its neighbours.
  void post(Shipment &shipment);
  void dispatchShipments();
  void await(Shipment &shipment);
  /// Returns null if there is nothing to wait for.
  std::unique_ptr<PendingTransfer> start(const Transfer &transfer);

  int64_t getRank() const { return call.rank; }
  int64_t getConcurrency() const { return call.concurrency; }
  Workspace &getWorkspace() { return workspace; }

private:
  explicit Execution(const Call &call);
  Execution(const Execution &) = delete;
  void runBody();
  View storeDocuments(Box part);
  void notePeers(const Transfer &transfer);
  void launchOnViews(const Launch &launch, std::span<const View> views);

  const Call &call;
  Device *device = nullptr;
  Communicator *communicator = nullptr;
  bool plansExchanges = true;
  Workspace workspace;
  std::vector<attn_part_info> parts;
  Needs needs;
  const Resources *resources = nullptr;
  std::vector<std::unique_ptr<Exchange>> exchanges;
  std::list<SendRecv> sendRecvs;
  std::vector<Shipment *> undispatched;
  /// Those in flight beside which a persistent kernel has to leave room.
  std::vector<Shipment *> inBackground;
  std::shared_ptr<Documents> documents;
  attn_statistics statistics = {};
  std::exception_ptr failure;
  const char *failureLocation = nullptr;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_EXECUTION_H
