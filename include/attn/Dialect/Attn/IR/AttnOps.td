//===- AttnOps.td - All ops of the attn dialect ---------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_ATTNOPS_TD
#define ATTN_DIALECT_ATTN_IR_ATTNOPS_TD

include "attn/Dialect/Attn/IR/CacheOps.td"
include "attn/Dialect/Attn/IR/IndexSetOps.td"
include "attn/Dialect/Attn/IR/IndexingOps.td"
include "attn/Dialect/Attn/IR/LocalOps.td"
include "attn/Dialect/Attn/IR/RingOps.td"
include "attn/Dialect/Attn/IR/StageOps.td"
include "attn/Dialect/Attn/IR/StepOps.td"
include "attn/Dialect/Attn/IR/VariantOps.td"
include "attn/Dialect/Attn/IR/WholeOps.td"

#endif // ATTN_DIALECT_ATTN_IR_ATTNOPS_TD
