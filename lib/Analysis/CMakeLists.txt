attn_add_library(AttnAnalysis
  Cost/Charges.cpp
  Cost/Counting.cpp
  Cost/Interpreter.cpp
  Cost/Ledger.cpp
  Scalar/Defined.cpp
  Scalar/Derivative.cpp
  Scalar/Dropout.cpp
  Scalar/Structured.cpp
  LINK AttnDialect)
