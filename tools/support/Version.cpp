//===- Version.cpp - What --version prints --------------------------------===//

#include "Version.h"

std::string attn::tools::describeVersion(const std::string &tool) {
  return tool + " (attnc) " ATTN_VERSION "\n";
}
