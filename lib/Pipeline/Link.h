//===- Link.h - Objects to a shared library -------------------------------===//

#ifndef ATTN_LIB_PIPELINE_LINK_H
#define ATTN_LIB_PIPELINE_LINK_H

#include "attn/Conversion/ToBuffers/Constants.h"

namespace mlir::attn {

/// Links in this process, so that users need no C toolchain. The library looks
/// for the runtime beside itself, and then where `runtimeLibrary` is now.
FailureOr<std::string> linkSharedObject(Location loc,
                                        ArrayRef<std::string> objects,
                                        ArrayRef<ConstantData> constants,
                                        StringRef runtimeLibrary);

} // namespace mlir::attn

#endif // ATTN_LIB_PIPELINE_LINK_H
