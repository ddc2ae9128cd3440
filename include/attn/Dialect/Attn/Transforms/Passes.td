//===- Passes.td - Sharding passes ----------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_TRANSFORMS_PASSES_TD
#define ATTN_DIALECT_ATTN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def PropagateShardingPass : Pass<"attn-propagate-sharding", "ModuleOp"> {
  let summary = "Infers a sharding for every tensor";
  let description = [{
    Copies splits along the factors of each op's sharding rule, forward and
    backward, until nothing changes. A written split is never changed, and `?`
    or a missing annotation that nothing reaches becomes `{}`. K/V heads follow
    query heads only where no head group is cut.

    Leaves `attn.sharding` on every tensor argument and result, and
    `attn.shardings` on every op with a rule. Does nothing without a mesh.
  }];
}

def PartitionPass : Pass<"attn-partition", "ModuleOp"> {
  let summary = "Turns functions on whole tensors into the program of one rank";
  let description = [{
    Each op runs under the splits of its operands, the earliest first, and of
    its results. Tensors that are split otherwise are resharded, by
    `attn.local_slice`, `attn.all_gather` or `attn.all_to_all` where one fits
    and by `attn.exchange` where none does. What has no sharding is replicated.
    Results of which several ranks compute terms are summed in f32 or f64, by
    `attn.reduce_scatter`, `attn.all_reduce` or a summing `attn.exchange`.

    Attention on a split sequence follows its `strategy`. The cost model decides
    on each axis that is `auto`, and refuses an op above `attn.memory_limit`.

    A partitioned function is marked `attn.partitioned`. Its tensors have local
    types, static where all ranks agree, and keep their `attn.sharding` and
    `attn.whole_type`. Each `?` of a whole argument type adds an `index`
    argument with the global extent, and each `?` of a whole result type adds
    such a result.

    A function that has other ops than `func.return` but nothing of this dialect
    is left alone. Elsewhere, an op without a sharding rule is an error.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "attn::AttnDialect", "scf::SCFDialect",
    "tensor::TensorDialect"];
}

def GeneralizeCollectivesPass
    : Pass<"attn-generalize-collectives", "ModuleOp"> {
  let summary = "Rewrites slices and named collectives as attn.exchange";
  let description = [{
    Works on tensors and on memrefs. A back end then has one op to implement.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "memref::MemRefDialect", "tensor::TensorDialect"];
}

def ExpandIndexSetsPass : Pass<"attn-expand-index-sets", "ModuleOp"> {
  let summary = "Computes index sets with integer arithmetic";
  let description = [{
    Afterwards every index set comes from an `attn.run` or an `attn.subset`, and
    no `attn.count` or `attn.neighbor` is left. Weights become constant `memref.global` tables.
  }];
  let dependentDialects = ["arith::ArithDialect", "memref::MemRefDialect"];
}

#endif // ATTN_DIALECT_ATTN_TRANSFORMS_PASSES_TD
