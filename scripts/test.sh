#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests that need no GPU. Each takes one
# simulated chip, or with --full all of them. Arguments go to pytest.

source "$(dirname "$0")/common.sh"

scripts/install.sh --dev
scripts/build.sh
ctest --test-dir "$ATTN_BUILD_DIR" --parallel "$(nproc)" --output-on-failure --no-tests=error
scripts/sanitize.sh
.venv/bin/pytest --numprocesses="$(nproc)" --dist=worksteal "$@"
