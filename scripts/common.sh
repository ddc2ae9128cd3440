# Sourced by the other scripts: strict mode, the folders, and where LLVM is.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

ATTN_BUILD_DIR=$(realpath -m "${ATTN_BUILD_DIR:-build}")
export ATTN_BUILD_DIR
# Outside the checkout, so that a fresh clone finds it.
export ATTN_CACHE_DIR=${XDG_CACHE_HOME:-$HOME/.cache}/attnc

fail() {
  echo "${0##*/}: error: $*" >&2
  exit 1
}

has_command() { command -v "$1" >/dev/null; }

# scripts/install.sh makes this environment where the system lacks MLIR 22.
conda_dir=${ATTN_CONDA_DIR:-$PWD/.conda}
use_conda() {
  export PATH=$conda_dir/bin:$conda_dir/libexec/llvm:$PATH
  export CMAKE_PREFIX_PATH=$conda_dir${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
}
[[ ! -d $conda_dir/conda-meta ]] || use_conda

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# Brings $conda_dir up to requirements-conda.txt and the given packages.
install_from_conda() {
  local conda action=create packages
  conda=$(find_conda) || fail "this needs micromamba, mamba or conda"
  [[ ! -d $conda_dir/conda-meta ]] || action=install
  mapfile -t packages < <(grep -v '^#' requirements-conda.txt)
  "$conda" $action --yes --prefix "$conda_dir" --override-channels --channel conda-forge \
    "${packages[@]}" "$@"
  use_conda
}

find_mlir() {
  local config
  for config in llvm-config-22 llvm-config; do
    if has_command $config && [[ $($config --version) == 22.* ]]; then
      echo "$($config --libdir)/cmake/mlir"
      return
    fi
  done
  echo /usr/lib/llvm-22/lib/cmake/mlir
}
mlir_dir=${MLIR_DIR:-$(find_mlir)}
llvm_prefix=$(realpath -m "$mlir_dir/../../..")

# Prints the path of a program of LLVM 22, such as clang++.
llvm_tool() {
  command -v "$1-22" || command -v "$llvm_prefix/bin/$1" || command -v "$llvm_prefix/libexec/llvm/$1"
}

# Prints the path of a file in the CUDA toolkit or else the system, such as bin/ptxas.
cuda_file() {
  local root
  for root in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /usr/local /usr; do
    if [[ $root && -e $root/$1 ]]; then
      echo "$root/$1"
      return
    fi
  done
  return 1
}
