//===- Signals.h - Ending cleanly on a signal -----------------------------===//

#ifndef ATTN_TOOLS_SUPPORT_SIGNALS_H
#define ATTN_TOOLS_SUPPORT_SIGNALS_H

#include <string>

namespace attn::tools {

/// From now on, a signal that asks the process to end calls `endBySignal`,
/// unless it was ignored from the start. A broken pipe or a limit on the size
/// of files only makes the write fail.
void handleSignals();

/// Ends all processes that this one has started, removes its temporary files,
/// and then dies of the signal.
void endBySignal(int signal);

/// Marks a file or an empty folder as temporary. The last one goes first.
void removeOnSignal(std::string path);

} // namespace attn::tools

#endif // ATTN_TOOLS_SUPPORT_SIGNALS_H
