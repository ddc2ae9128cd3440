#!/usr/bin/env bash
# Builds, then packs into build-gpu/ what scripts/gpu-run.sh needs on a machine
# that has a GPU but no MLIR. See docs/gpu-testing.md.

source "$(dirname "$0")/common.sh"

pack_dir=build-gpu
max_mib=60
compilers=(attn-opt attn-compile)
programs=(attn-run attn-runtime-cuda-tests)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# compress FOLDER ARCHIVE. An interrupted run leaves no archive to be reused.
compress() {
  tar -C "$1" --owner=0 --group=0 --sort=name -c . |
    xz --threads=1 --x86 --lzma2=preset=9e >"$2.partial"
  mv "$2.partial" "$2"
}

# Prints the libraries that the compilers load, but for ours and glibc's.
list_dependencies() {
  (cd "$ATTN_BUILD_DIR/bin" && ldd "${compilers[@]}") |
    awk '$2 == "=>" && $1 !~ /^lib(attn_runtime|c|m|dl|rt|pthread)\.so/ { print $3 }' |
    sort -u
}

# This takes minutes and changes only with LLVM, so it is kept by content.
pack_dependencies() {
  local folder=$stage/dependencies cached
  mkdir -p "$folder/lib/compiler" "$ATTN_CACHE_DIR"
  list_dependencies | xargs -d '\n' cp --target-directory="$folder/lib/compiler"
  cached=$ATTN_CACHE_DIR/$(cd "$folder" && b2sum lib/compiler/* | b2sum -l 128 | cut -c -32).tar.xz
  if [[ ! -e $cached ]]; then
    echo "Compressing MLIR and LLVM, which takes some minutes the first time"
    compress "$folder" "$cached"
  fi
  cp "$cached" $pack_dir/dependencies.tar.xz
}

pack_project() {
  local folder=$stage/project name
  local install=(install -D --strip --strip-program="$(llvm_tool llvm-strip)")
  "${install[@]}" -t "$folder/lib" "$ATTN_BUILD_DIR/lib/libattn_runtime.so"
  "${install[@]}" -t "$folder/bin" "${programs[@]/#/$ATTN_BUILD_DIR/bin/}"
  "${install[@]}" -t "$folder/libexec" "${compilers[@]/#/$ATTN_BUILD_DIR/bin/}"
  # Only the compilers see the packed libraries, which may be too old for PyTorch.
  for name in "${compilers[@]}"; do
    install /dev/stdin "$folder/bin/$name" <<'WRAPPER'
#!/bin/sh
root=$(dirname "$0")/..
export LD_LIBRARY_PATH="$root/lib/compiler${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$root/libexec/${0##*/}" "$@"
WRAPPER
  done
  # The Python package keys its cache on this, since bin/attn-compile never changes.
  (cd "$folder" && sha256sum libexec/attn-compile >lib/compiler.sha256)
  git describe --always --dirty >"$folder/commit"
  compress "$folder" $pack_dir/project.tar.xz
}

scripts/build.sh "${compilers[@]}" "${programs[@]}"
mkdir -p $pack_dir
pack_dependencies
pack_project

mib=$(du --apparent-size --summarize --block-size=1M $pack_dir | cut -f 1)
((mib <= max_mib)) || fail "$pack_dir holds $mib MiB, above the limit of $max_mib"
echo "Packed $mib MiB into $pack_dir"
