//===- AttnInterfaces.td - How an op joins sharding -----------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_ATTNINTERFACES_TD
#define ATTN_DIALECT_ATTN_IR_ATTNINTERFACES_TD

include "mlir/IR/Interfaces.td"

def Attn_ShardableOpInterface : OpInterface<"ShardableOpInterface"> {
  let cppNamespace = "::mlir::attn";
  let description = [{
    An op on whole ranked tensors that shardings flow through and that can be
    computed part by part. See `ShardingRule.h`.
  }];
  let methods = [
    InterfaceMethod<"Maps the dimensions of operands and results to factors.",
      "::mlir::attn::ShardingRule", "getShardingRule">,
    InterfaceMethod<[{
        Builds one rank's share of the op and returns its local results. The
        operands already hold what the rule asks for, and each of `results` is
        an empty tensor of the right local shape. Under a rule with optional
        results, an unused one is null there and in the returned list. A result
        that updates the first operand is null there too. One that is summed
        across ranks afterwards has f32 in place of narrower elements.
      }],
      "::mlir::FailureOr<::llvm::SmallVector<::mlir::Value>>", "buildLocal",
      (ins "::mlir::OpBuilder &":$builder,
           "::llvm::ArrayRef<::mlir::attn::LocalTensor>":$operands,
           "::llvm::ArrayRef<::mlir::attn::LocalTensor>":$results)>
  ];
}

#endif // ATTN_DIALECT_ATTN_IR_ATTNINTERFACES_TD
