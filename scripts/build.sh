#!/usr/bin/env bash
# Builds the given targets, or all, in ATTN_BUILD_DIR (default: build).
# Arguments after -- go to CMake. A folder that is already configured keeps its settings.

source "$(dirname "$0")/common.sh"

targets=()
while (($#)) && [[ $1 != -- ]]; do
  targets+=("$1")
  shift
done

if [[ ! -e $ATTN_BUILD_DIR/build.ninja ]]; then
  # Without these, ccache passes over whatever uses a precompiled header.
  sloppiness=pch_defines,time_macros,include_file_mtime,include_file_ctime
  cmake -S . -B "$ATTN_BUILD_DIR" -G Ninja \
    -DCMAKE_BUILD_TYPE=Release \
    -DMLIR_DIR="$mlir_dir" \
    -DCMAKE_C_COMPILER="$(llvm_tool clang)" \
    -DCMAKE_CXX_COMPILER="$(llvm_tool clang++)" \
    -DATTN_CLANG="$(llvm_tool clang++)" \
    -DCMAKE_CXX_COMPILER_LAUNCHER="env;CCACHE_SLOPPINESS=$sloppiness;ccache" \
    -DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS=-fuse-ld=lld "${@:2}"
fi
ninja -C "$ATTN_BUILD_DIR" "${targets[@]}"
