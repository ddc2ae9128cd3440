//===- Context.h - What a rank keeps between calls --------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_EXECUTION_CONTEXT_H
#define ATTN_RUNTIME_EXECUTION_CONTEXT_H

#include "Execution/PreparedCalls.h"

struct attn_context {};

namespace attn::runtime {

class Context : public attn_context {
public:
  explicit Context(const attn_context_params &params);
  Context(const Context &) = delete;
  ~Context();

  /// Runs `call` as this context's rank.
  void run(Call call, const std::optional<attn_call_options> &options);

  /// Returns the bytes of workspace that `run` would need.
  int64_t measure(Call call);

  void synchronize();

  void *allocate(size_t bytes);
  void deallocate(void *data);
  void upload(void *device, const void *host, size_t bytes);
  void download(void *host, const void *device, size_t bytes);

  Communicator *getCommunicator() const { return communicator; }
  const attn_statistics &getStatistics() const { return statistics; }

private:
  /// Fills in the rank and the body for this device.
  void complete(Call &call) const;

  /// Makes a dry run of a call that is complete.
  Needs makeDryRun(const Call &call) const;
  /// Like that, unless the outcome is known already.
  Needs &findNeeds(const Call &call);
  void submit(Call &call, const std::optional<attn_call_options> &options);

  void awaitWork();
  /// Runs `action`, and reports a check that a kernel has failed in place of
  /// the errors that follow from it.
  template <typename Action>
  void preferAlarm(Action action);
  void checkAlarm();

  /// Waits until the device has let go of all memory, even after an abort.
  void drain();

  /// Loads code and constants, which `needs` then no longer lists. Returns the
  /// number of modules among them.
  int64_t prepare(Needs &needs);
  /// Refuses a call that would allocate or wait, which a graph cannot record.
  void checkCapturable(const Needs &needs, bool hasLentWorkspace) const;
  Address reserveWorkspace(int64_t bytes);
  void release(void *data);
  void keepCopy(const Constant &constant);

  attn_context_params params;
  Communicator *communicator;
  std::unique_ptr<Device> device;
  void *workspace = nullptr;
  int64_t workspaceBytes = 0;
  /// A graph may use the workspace for as long as the context lives.
  bool isWorkspaceCaptured = false;
  std::vector<void *> outgrownWorkspaces;
  PreparedCalls preparedCalls;
  ConstantCopies constants;
  std::unique_ptr<Alarm> alarm;
  bool hasPreparedProducts = false;
  int64_t allocations = 0;
  attn_statistics statistics = {};
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_EXECUTION_CONTEXT_H
