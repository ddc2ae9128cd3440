#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests that need no GPU. Each takes a
# sample of its cases and chips, or with --full all. Arguments go to pytest.

source "$(dirname "$0")/common.sh"

scripts/install.sh --dev
scripts/build.sh
ctest --test-dir "$ATTN_BUILD_DIR" --parallel "$(nproc)" --output-on-failure --no-tests=error
scripts/sanitize.sh
if [[ " $* " == *" --full "* ]]; then
  scripts/sanitize.sh compiler
fi
# NumPy's and PyTorch's idle threads would spin on the cores of the other tests.
OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE \
  .venv/bin/pytest --numprocesses="$(nproc)" --dist=worksteal "$@"
