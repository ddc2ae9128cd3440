attn_add_library(AttnExplain
  Html.cpp
  Json.cpp
  MaskMap.cpp
  Sentences.cpp
  Spelling.cpp
  Summary.cpp
  Tables.cpp
  Text.cpp
  LINK AttnAnalysis)
