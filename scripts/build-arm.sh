#!/usr/bin/env bash
# Builds the runtime and attn-run for Arm, in aarch64/ of the build folder. It needs
# Debian's libstdc++-12-dev-arm64-cross.

source "$(dirname "$0")/common.sh"

ATTN_BUILD_DIR=$ATTN_BUILD_DIR/aarch64 scripts/build.sh attn-run -- \
  -DATTN_BUILD_{COMPILER,SIMULATOR,TESTS}=OFF -DCMAKE_UNITY_BUILD=ON \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_{C,CXX}_COMPILER_TARGET=aarch64-linux-gnu
