//===- Items.h - Kernels with a thread for each item ----------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_ITEMS_H
#define ATTN_LIB_KERNEL_CORE_ITEMS_H

#include "Launch.h"

namespace mlir::attn {

/// On the host: the dimensions of a buffer, and the product of some.
SmallVector<Expr> getSizes(ImplicitLocOpBuilder &host, Value buffer);
Expr multiply(ImplicitLocOpBuilder &host, ArrayRef<Expr> sizes);

Launch createItemLaunch(KernelModule &kernels, ImplicitLocOpBuilder &host);

/// Has some thread visit each index of a box, whose `sizes` are host values.
void forEachItem(Launch &launch, ArrayRef<Expr> sizes,
                 function_ref<void(SmallVector<Expr>)> visit);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_ITEMS_H
