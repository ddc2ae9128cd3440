attn_add_library(AttnAnalysis
  Charges.cpp
  Control.cpp
  Counting.cpp
  Expr.cpp
  Groups.cpp
  IndexSet.cpp
  Interpreter.cpp
  Ledger.cpp
  Positions.cpp
  LINK AttnDialect)
