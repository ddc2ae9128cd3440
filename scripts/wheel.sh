#!/usr/bin/env bash
# Builds into dist/ a wheel for every x86-64 Linux with glibc 2.28 or later.
# It needs a conda, whose compiler targets that glibc.

source "$(dirname "$0")/common.sh"

# Apart from the usual environment, so that the other scripts keep their compiler.
export ATTN_BUILD_DIR=$ATTN_BUILD_DIR/wheel
export ATTN_CONDA_DIR=${ATTN_CONDA_DIR:-$ATTN_BUILD_DIR/conda}
conda_dir=$ATTN_CONDA_DIR
[[ -d $conda_dir/lib/cmake/mlir ]] || install_from_conda
use_conda
export MLIR_DIR=$conda_dir/lib/cmake/mlir
scripts/install.sh

# manylinux allows only the old C++ library of the system, so ours is linked in.
scripts/build.sh attn-compile attn-gpu-sim attn-opt attn-run -- \
  -DATTN_BUILD_TESTS=OFF -DATTN_SHARED_MLIR=OFF -DATTN_STATIC_LLVM=ON \
  -DCMAKE_{EXE,SHARED}_LINKER_FLAGS="-fuse-ld=lld -static-libstdc++ -Wl,--as-needed,--gc-sections -s"

tools=$ATTN_BUILD_DIR/packing
python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check auditwheel==6.8.2 scikit-build-core==1.2.1
rm -f "$tools"/*.whl
"$tools/bin/pip" wheel --no-deps --no-build-isolation --wheel-dir "$tools" \
  --config-settings=cmake.define.ATTN_PREBUILT="$ATTN_BUILD_DIR" .
python3 -m zipfile --extract "$tools"/*.whl "$tools/content"
if grep 'no notice' "$tools/content/attnc/notices/INDEX.txt"; then
  fail "a wheel must not be handed on without these licences"
fi
"$tools/bin/auditwheel" repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir dist "$tools"/*.whl
