//===- Version.h - What --version prints ----------------------------------===//

#ifndef ATTN_TOOLS_SUPPORT_VERSION_H
#define ATTN_TOOLS_SUPPORT_VERSION_H

#include <string>

namespace attn::tools {

/// Returns a whole line.
std::string describeVersion(const std::string &tool);

} // namespace attn::tools

#endif // ATTN_TOOLS_SUPPORT_VERSION_H
