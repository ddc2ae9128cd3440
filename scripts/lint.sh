#!/usr/bin/env bash
# Checks formatting, lints and types. It needs the build that scripts/test.sh leaves.

source "$(dirname "$0")/common.sh"

files() { git ls-files --cached --others --exclude-standard -- "$@"; }

# For the few files that are not in CMake's compilation database.
tidy_with_own_flags() {
  local tidy=("$(llvm_tool clang-tidy)" --quiet) headers=$ATTN_BUILD_DIR/lint
  files {runtime,test/runtime}/'*Kernel.cpp' | xargs -I FILE "${tidy[@]}" FILE -- \
    -std=c++20 --target=nvptx64-nvidia-cuda -ffreestanding -Iruntime/{include,lib}
  mkdir -p "$headers"
  "$ATTN_BUILD_DIR/bin/attn-compile" test/c/model.mlir --target=cpu -o "$headers/libmodel.so"
  "${tidy[@]}" test/c/*.c -- -std=c11 -Iruntime/include -I"$headers"

  local includes=(-Iinclude -I"$llvm_prefix/include") kind
  for kind in dialect-decls:Dialect.h dialect-defs:Dialect.cpp op-decls:Ops.h op-defs:Ops.cpp; do
    "$(llvm_tool mlir-tblgen)" "${includes[@]}" -gen-${kind%:*} examples/embedding/Toy.td \
      -o "$headers/Toy${kind#*:}.inc"
  done
  includes+=(-isystem "$ATTN_BUILD_DIR/include" -isystem "$headers")
  "${tidy[@]}" examples/embedding/*.cpp -- -std=c++20 "${includes[@]}"
  "${tidy[@]}" examples/embedding/*.c -- -std=c11 "${includes[@]}" -DRUNTIME='""'
}

echo layers
.venv/bin/python scripts/check_layers.py
echo clang-format
files '*.c' '*.cpp' '*.h' | xargs "$(llvm_tool clang-format)" --dry-run --Werror
echo ruff
.venv/bin/ruff check
.venv/bin/ruff format --check
echo mypy
.venv/bin/mypy --cache-dir="$ATTN_CACHE_DIR/mypy"
echo clang-tidy
tidy_with_own_flags
.venv/bin/python scripts/cached_tidy.py \
  "$(llvm_tool clang-tidy)" "$ATTN_BUILD_DIR" "$ATTN_CACHE_DIR/clang-tidy"
