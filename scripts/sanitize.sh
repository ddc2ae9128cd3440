#!/usr/bin/env bash
# Builds the runtime and attn-run with sanitizers, in folders of their own inside
# the build folder, and runs their tests. It needs that build's attn-gpu-sim.
# The argument `compiler` does the same for the compiler.

source "$(dirname "$0")/common.sh"

simulator=$ATTN_BUILD_DIR/bin/attn-gpu-sim
export UBSAN_OPTIONS=print_stacktrace=1
# Tests ask for more memory than there is, and check the error.
export ASAN_OPTIONS=allocator_may_return_null=1
export TSAN_OPTIONS=allocator_may_return_null=1:halt_on_error=1:suppressions=\"$PWD/test/runtime/races.supp\"
# These take minutes without optimisation, and fewer ranks reach the same code.
options=(--gtest_brief=1 --gtest_filter='-*.RoundsToNearestEven:*.MatchesBruteForce/4:*.MatchesBruteForce/6')

sanitize() {
  local folder=$ATTN_BUILD_DIR/sanitize-${1%%,*}
  local flags="-fsanitize=$1 -fno-sanitize-recover=all -gline-tables-only"
  # The C files stand for compiled libraries, whose functions have no C++ types.
  # One unoptimised file for each target takes a fraction of the time.
  ATTN_BUILD_DIR=$folder scripts/build.sh attn-runtime-tests attn-runtime-cuda-tests -- \
    -DATTN_BUILD_COMPILER=OFF -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    -DCMAKE_CXX_FLAGS="$flags" -DCMAKE_C_FLAGS="$flags -fno-sanitize=function"
  timeout 600 "$folder/bin/attn-runtime-tests" "${options[@]}" &
  timeout 600 "$simulator" --devices=4 -- "$folder/bin/attn-runtime-cuda-tests" "${options[@]}"
  wait $!
}

sanitize_compiler() {
  local folder=$ATTN_BUILD_DIR/sanitize-compiler
  # The check of a callee's type reads the bytes before it, which a kernel may not have.
  local flags="-fsanitize=address,undefined -fno-sanitize=function -fno-sanitize-recover=all"
  ATTN_BUILD_DIR=$folder scripts/build.sh attn-opt attn-compile attn-run -- \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="$flags -gline-tables-only"
  # libMLIR.so is not instrumented, so it would not unpoison what the inline parts of
  # its allocators poison. A report must not pass for an expected exit status of 1.
  export ASAN_OPTIONS=allow_user_poisoning=0:abort_on_error=1
  export UBSAN_OPTIONS=$UBSAN_OPTIONS:abort_on_error=1
  # A stock mlir-opt cannot load an instrumented plugin. The simulator is the usual one.
  LIT_FILTER_OUT=plugin PATH=$ATTN_BUILD_DIR/bin:$PATH \
    ctest --test-dir "$folder" --tests-regex '^lit$' --output-on-failure --no-tests=error
  ATTN_BUILD_DIR=$folder .venv/bin/pytest --numprocesses="$(nproc)" \
    test/e2e/layers/test_upstream_properties.py -k cpu --property-cases=25
}

(($#)) || set -- address,undefined thread
for sanitizers; do
  if [[ $sanitizers == compiler ]]; then
    sanitize_compiler
  else
    sanitize "$sanitizers"
  fi
done
