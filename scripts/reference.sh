#!/usr/bin/env bash
# Writes the reference of the ops and passes from their .td files, into the given
# folder or docs/reference.

source "$(dirname "$0")/common.sh"

folder=${1:-docs/reference}
sources=include/attn/Dialect/Attn

# [TOC] means something only on MLIR's own site.
generate() {
  "$(llvm_tool mlir-tblgen)" -Iinclude -I"$llvm_prefix/include" "$@" | grep -vx '\[TOC\]' | cat -s
}

mkdir -p "$folder"
generate -gen-dialect-doc -dialect=attn $sources/IR/AttnOps.td >"$folder/dialect.md"
{
  printf '# Passes\n\n'
  generate -gen-pass-doc $sources/Transforms/Passes.td
} >"$folder/passes.md"
