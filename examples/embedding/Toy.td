//===- Toy.td - A dialect of one op ------------------------*- tablegen -*-===//

include "attn/Dialect/Attn/IR/AttnInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Toy_Dialect : Dialect {
  let name = "toy";
  let dependentDialects = [
    "mlir::arith::ArithDialect", "mlir::linalg::LinalgDialect",
    "mlir::math::MathDialect"];
}

def Toy_DecayOp : Op<Toy_Dialect, "decay", [
    Pure, AllTypesMatch<["input", "result"]>,
    DeclareOpInterfaceMethods<Attn_ShardableOpInterface>]> {
  let summary = "Scales row s of head h by exp(-rates[h] s)";
  let arguments = (ins 4DTensorOf<[F32]>:$input, 1DTensorOf<[F32]>:$rates);
  let results = (outs 4DTensorOf<[F32]>:$result);
  let assemblyFormat = "$input `by` $rates attr-dict `:` type($input) `,` type($rates)";
}
