#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test that needs no GPU.

source "$(dirname "$0")/common.sh"

scripts/install.sh --dev
scripts/build.sh
ctest --test-dir "$ATTN_BUILD_DIR" --parallel "$(nproc)" --output-on-failure --no-tests=error
scripts/sanitize.sh
.venv/bin/pytest --numprocesses="$(nproc)" --dist=worksteal
