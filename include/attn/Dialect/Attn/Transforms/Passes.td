//===- Passes.td - Sharding passes ----------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_TRANSFORMS_PASSES_TD
#define ATTN_DIALECT_ATTN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def ImportPass : Pass<"attn-import", "ModuleOp"> {
  let summary = "Translates what exporters leave beside linalg";
  let description = [{
    Takes the output of torch-mlir's linalg back end, or of
    `stablehlo-legalize-to-linalg`. It knows the other dialects' ops only by
    their names and their attributes' text, so they need not be registered.

    | From | To |
    |---|---|
    | `sdy.mesh`, `sdy.sharding` | `attn.mesh`, `attn.sharding` |
    | `sdy.sharding_constraint`, `sdy.reshard` | `attn.shard` |
    | `tm_tensor.scan` | `attn.scan` |
    | `tm_tensor.scatter`, `stablehlo.scatter` | `attn.scatter` |
    | `stablehlo.while` that counts to a constant | `scf.for` |
    | `stablehlo.dot_general` | `linalg.generic` |
    | `stablehlo.composite` | a call of its decomposition |
    | `stablehlo.optimization_barrier` | `linalg.copy` |
    | Tensors of unsigned integers | signless ones |

    A composite or a declared function that has the attribute `attnc.source`
    becomes the `@main` of the IR in that string. Any other op of those dialects
    is an error, and so is a sharding that this dialect cannot express.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "attn::AttnDialect", "func::FuncDialect",
    "linalg::LinalgDialect", "math::MathDialect", "scf::SCFDialect",
    "tensor::TensorDialect"];
}

def AnnotatePass : Pass<"attn-annotate", "ModuleOp"> {
  let summary = "Adds a mesh and shardings to a module that was exported";
  let description = [{
    Each of `shard` is `NAMES=SPLITS`, such as `arg5=[{tp}, ?]`. `NAMES` is a
    glob over the arguments and results of public functions, which are called
    `arg0`, `result0` and so on. An argument also has the name of its location.
    `SPLITS` may end in a stage, or be only one, such as `on {pp = 1}`. A later
    entry overrides what it gives of an earlier one, and one that matches nothing
    is an error. An axis `micro` gives the number of micro-batches.
  }];
  let options = [
    Option<"meshAxes", "mesh", "std::string", [{""}],
           "The axes of a new mesh, such as 'dp=2, tp=4'">,
    ListOption<"shardings", "shard", "std::string", "NAMES=SPLITS">
  ];
  let dependentDialects = ["attn::AttnDialect"];
}

def RaisePass : Pass<"attn-raise", "ModuleOp"> {
  let summary = "Finds attention that is spelled in linalg";
  let description = [{
    Finds which dynamic extents are equal, and undoes the flattening of batch
    dimensions around matrix products. Then it replaces each product of a
    softmax of a product with `attn.sdpa`, and the products that give its
    gradients with `attn.sdpa_backward`. Results change only by rounding,
    except that a row with only -inf scores becomes zero. A very low constant
    becomes a mask where that keeps the result. What looks like attention and
    stays gets a remark with the reason.

    A conjunct of a `where` region that means a window joins the op's mask.

    A fold over growing windows becomes `attn.scan`. A slice at an offset that a
    tensor holds becomes a lookup, or `attn.scatter` if it is inserted.
  }];
  let dependentDialects = [
    "affine::AffineDialect", "arith::ArithDialect", "attn::AttnDialect",
    "cf::ControlFlowDialect", "linalg::LinalgDialect", "tensor::TensorDialect"];
}

def DecomposePass : Pass<"attn-decompose", "ModuleOp"> {
  let summary = "Spells attention in linalg";
  let description = [{
    Replaces attention on tensors, whole or local, and its gradients with
    `linalg.generic` ops that hold all scores at once. Updates of a cache, scans
    and scatters become such ops too. What fails a call becomes a `cf.assert` in their bodies.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "linalg::LinalgDialect",
    "math::MathDialect", "tensor::TensorDialect"];
}

def PropagateShardingPass : Pass<"attn-propagate-sharding", "ModuleOp"> {
  let summary = "Infers a sharding for every tensor";
  let description = [{
    Copies splits along the factors of each op's sharding rule, forward and
    backward, until nothing changes. A written split is never changed, and `?`
    or a missing annotation that nothing reaches becomes `{}`. K/V heads follow
    query heads only where no head group is cut.

    If some tensors have a stage, an op goes to that of its weight, or else of
    its latest operand, and the ops between two stages are divided where the
    fewest bytes cross. An argument without an annotation joins its users.

    Leaves `attn.sharding` on every tensor argument and result, and
    `attn.shardings` on every op with a rule and on `scf.for`. Calls are inlined
    first. Does nothing without a mesh.
  }];
  let dependentDialects = ["attn::AttnDialect", "linalg::LinalgDialect"];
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

    A tensor that is needed on another stage passes an `attn.hand_over`.

    A `tensor.extract` or an integer division in a body whose result may be
    undefined gets a `cf.assert`, so that no result depends on the sharding.

    A function that has other ops than `func.return` but nothing of this dialect
    is left alone. Elsewhere, an op without a sharding rule runs on whole
    tensors on every rank, with a remark.
  }];
  let options = [
    Option<"allFunctions", "all-functions", "bool", "false",
           "Leave no function alone">
  ];
  let dependentDialects = [
    "arith::ArithDialect", "attn::AttnDialect", "cf::ControlFlowDialect",
    "linalg::LinalgDialect", "scf::SCFDialect", "tensor::TensorDialect"];
}

def SeparateStagesPass : Pass<"attn-separate-stages", "ModuleOp"> {
  let summary = "Gives each stage of a pipeline its own program";
  let description = [{
    The body of a partitioned function with stages becomes an `scf.index_switch`
    on the rank's stage, marked `attn.stages`. A case has the ops whose operands
    exist there, and an `attn.start` and an `attn.wait` for each
    `attn.hand_over` that it takes part in. It never reads an argument of another
    stage, and yields a `tensor.empty` for such a result.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "scf::SCFDialect", "tensor::TensorDialect"];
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
    no `attn.count`, `attn.position` or `attn.neighbor` is left.
    Weights become constant `memref.global` tables.
  }];
  let dependentDialects = ["arith::ArithDialect", "memref::MemRefDialect"];
}

#endif // ATTN_DIALECT_ATTN_TRANSFORMS_PASSES_TD
