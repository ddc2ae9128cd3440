attn_add_library(AttnAnalysis
  Charges.cpp
  Control.cpp
  Counting.cpp
  Defined.cpp
  Derivative.cpp
  Dropout.cpp
  Expr.cpp
  Groups.cpp
  IndexSet.cpp
  Interpreter.cpp
  Ledger.cpp
  Positions.cpp
  Structured.cpp
  LINK AttnDialect)
