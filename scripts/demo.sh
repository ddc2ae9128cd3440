#!/usr/bin/env bash
# Installs what is missing, builds, and runs Llama 3 8B's attention on four ranks.

source "$(dirname "$0")/common.sh"

scripts/install.sh
scripts/build.sh attn-package
.venv/bin/python examples/llama3/demo.py "$ATTN_BUILD_DIR/bin"
