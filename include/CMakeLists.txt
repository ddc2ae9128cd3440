attn_tablegen(attn/Dialect/Attn/IR/AttnOps.td
  AttnDialect.h.inc "-gen-dialect-decls -dialect=attn"
  AttnDialect.cpp.inc "-gen-dialect-defs -dialect=attn"
  AttnTypes.h.inc "-gen-typedef-decls -typedefs-dialect=attn"
  AttnTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=attn"
  AttnOps.h.inc -gen-op-decls
  AttnOps.cpp.inc -gen-op-defs)
attn_tablegen(attn/Dialect/Attn/IR/AttnAttrs.td
  AttnEnums.h.inc -gen-enum-decls
  AttnEnums.cpp.inc -gen-enum-defs
  AttnAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=attn"
  AttnAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=attn")
attn_tablegen(attn/Dialect/Attn/IR/AttnInterfaces.td
  AttnInterfaces.h.inc -gen-op-interface-decls
  AttnInterfaces.cpp.inc -gen-op-interface-defs)
attn_tablegen(attn/Dialect/Attn/IR/AttentionInterfaces.td
  AttentionInterfaces.h.inc -gen-op-interface-decls
  AttentionInterfaces.cpp.inc -gen-op-interface-defs)
attn_tablegen(attn/Dialect/Attn/Transforms/Passes.td
  Passes.h.inc "-gen-pass-decls -name Sharding")
attn_tablegen(attn/Dialect/Runtime/RuntimeOps.td
  RuntimeDialect.h.inc "-gen-dialect-decls -dialect=attn_rt"
  RuntimeDialect.cpp.inc "-gen-dialect-defs -dialect=attn_rt"
  RuntimeOps.h.inc -gen-op-decls
  RuntimeOps.cpp.inc -gen-op-defs)
attn_tablegen(attn/Kernel/Passes.td
  Passes.h.inc "-gen-pass-decls -name Kernel")
attn_tablegen(attn/Conversion/Passes.td
  Passes.h.inc "-gen-pass-decls -name Lowering")
