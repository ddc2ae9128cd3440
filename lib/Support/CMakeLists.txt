attn_add_library(AttnSupport
  Control.cpp
  Expr.cpp
  MemoryFile.cpp)
