#!/usr/bin/env bash
# usage: gpu-exports.sh NM OUTPUT OBJECT...
# Writes a linker script by which a shared library holds and exports only what the objects need.
# See cmake/AttnStandalone.cmake.

set -euo pipefail

symbols=$("$1" --portability --extern-only "${@:3}")

# Prints the symbols whose type is one of these letters of nm's.
list() { awk -v types="^[$1]\$" '$2 ~ types { print $1 }' <<<"$symbols" | LC_ALL=C sort -u; }

# Both sides define the static variables of inline functions, and must share one copy of each.
cat >"$2" <<SCRIPT
EXTERN($(list U))
VERSION { { global: $(list UVu | sed 's/$/;/') local: *; }; }
SCRIPT
