attn_add_library(AttnDialect
  AttentionOps.cpp
  AttentionSharding.cpp
  AttentionVerifiers.cpp
  AttnAttrs.cpp
  AttnDialect.cpp
  Bytecode.cpp
  CacheOps.cpp
  Clauses.cpp
  ClauseSyntax.cpp
  DialectAttributes.cpp
  DocumentQueries.cpp
  IndexSet.cpp
  LocalFolders.cpp
  LocalOps.cpp
  Mesh.cpp
  MeshOps.cpp
  Misspellings.cpp
  Positions.cpp
  RingOps.cpp
  ScalarOps.cpp
  StageOps.cpp
  StepOps.cpp
  Syntax.cpp
  Variant.cpp
  VariantOps.cpp
  VariantVerifiers.cpp
  Verifiers.cpp
  WholeFolders.cpp
  # The cost model places documents with the runtime's own code.
  ${PROJECT_SOURCE_DIR}/runtime/lib/Documents/Balance.cpp
  ${PROJECT_SOURCE_DIR}/runtime/lib/Documents/Documents.cpp
  LINK AttnSupport)
target_include_directories(AttnDialect PRIVATE
  ${PROJECT_SOURCE_DIR}/runtime/include ${PROJECT_SOURCE_DIR}/runtime/lib)
