#!/usr/bin/env bash
# Builds, then packs into build-gpu/ what scripts/gpu-run.sh needs on a machine
# that has a GPU but no MLIR. See docs/gpu-testing.md.

source "$(dirname "$0")/common.sh"

pack_dir=build-gpu
max_mib=45
standalone=$ATTN_BUILD_DIR/standalone
upstream=$standalone/lib/compiler/libAttnUpstream.so
programs=(attn-run attn-runtime-cuda-tests)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# compress FOLDER ARCHIVE. An interrupted run leaves no archive to be reused.
compress() {
  # Higher presets take several times as long, for a few percent.
  tar -C "$1" --owner=0 --group=0 --sort=name -c . |
    xz --threads=0 --x86 --lzma2=preset=5 >"$2.partial"
  mv "$2.partial" "$2"
}

# Prints the library of MLIR and LLVM and those that it loads, but for what the runtime needs too.
list_dependencies() {
  echo "$upstream"
  ldd "$upstream" |
    awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so/ { print $3 }'
}

# This is the slow part, and most changes to attnc leave it alone, so it is kept by content.
pack_dependencies() {
  local folder=$stage/dependencies cache=$ATTN_CACHE_DIR/gpu-pack cached
  mkdir -p "$folder/lib/compiler" "$cache"
  list_dependencies | xargs -d '\n' cp --target-directory="$folder/lib/compiler"
  cached=$cache/$(cd "$folder" && b2sum lib/compiler/* | b2sum -l 128 | cut -c -32).tar.xz
  if [[ ! -e $cached ]]; then
    echo "Compressing MLIR and LLVM, which takes about a minute"
    # Each newly used function of MLIR leaves another archive.
    find "$cache" -type f -mtime +0 -delete
    compress "$folder" "$cached"
  fi
  cp "$cached" $pack_dir/dependencies.tar.xz
}

pack_project() {
  local folder=$stage/project
  local install=(install -D --strip --strip-program="$(llvm_tool llvm-strip)")
  "${install[@]}" -t "$folder/lib" "$ATTN_BUILD_DIR"/lib/libattn_{runtime,torch}.so
  "${install[@]}" -t "$folder/bin" "$standalone"/bin/* "${programs[@]/#/$ATTN_BUILD_DIR/bin/}"
  git describe --always --dirty >"$folder/commit"
  compress "$folder" $pack_dir/project.tar.xz
}

# The checkout travels with the pack.
check_size() {
  local mib
  # du rounds up. It fails on a tracked file that was deleted, and still gives the total.
  mib=$({ git ls-files -z && printf '%s\0' $pack_dir; } |
    du --files0-from=- --apparent-size --block-size=1M --total 2>/dev/null |
    tail -n 1 | cut -f 1) || true
  ((mib <= max_mib)) ||
    fail "$pack_dir and the tracked files take $mib MiB, above the limit of $max_mib"
  echo "Packed into $pack_dir. With the tracked files, that is $mib MiB"
}

scripts/build.sh attn-standalone "${programs[@]}"
if ldd -r "$upstream" | grep 'undefined symbol' | grep -v getPollyPluginInfo; then
  fail "$upstream lacks these; see cmake/AttnStandalone.cmake"
fi
mkdir -p $pack_dir
pack_dependencies
pack_project
check_size
