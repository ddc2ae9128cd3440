//===- LowerRing.h - A ring on the toy's own runtime ----------------------===//

#ifndef TOY_LOWERRING_H
#define TOY_LOWERRING_H

#include "mlir/Pass/Pass.h"

namespace toy {

std::unique_ptr<mlir::Pass> createLowerRingPass();

} // namespace toy

#endif // TOY_LOWERRING_H
