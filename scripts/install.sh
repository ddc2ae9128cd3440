#!/usr/bin/env bash
# Installs whatever is missing to build attnc and, with --dev, to test and lint it.
# Programs and libraries come from apt on Debian 12. Elsewhere they come from
# conda-forge, into .conda, if there is a conda, and are only named if there is none.

source "$(dirname "$0")/common.sh"

[[ $* == "" || $* == --dev ]] || fail "usage: $0 [--dev]"
dev=${1:-}

has_header() { [[ -e /usr/include/$1 || -e /usr/local/include/$1 || -e $conda_dir/include/$1 ]]; }
is_debian_12() { grep -qsx VERSION_CODENAME=bookworm /etc/os-release; }
has_test_tools() { llvm_tool FileCheck && { llvm_tool lit || has_command lit; }; }

packages=()
descriptions=()
# need PACKAGE DESCRIPTION PROBE...
need() {
  if ! "${@:3}" &>/dev/null; then
    packages+=("$1")
    descriptions+=("$2 (Debian: $1)")
  fi
}

find_missing() {
  need libmlir-22-dev "MLIR 22 with libMLIR.so; set MLIR_DIR to its lib/cmake/mlir" \
    test -e "$mlir_dir/MLIRConfig.cmake"
  need mlir-22-tools "mlir-tblgen and mlir-opt 22" llvm_tool mlir-tblgen
  need llvm-22-dev "LLVM 22 with libLLVM.so and the NVPTX target" \
    test -e "$mlir_dir/../llvm/LLVMConfig.cmake"
  need llvm-22-tools "FileCheck 22 and lit" has_test_tools
  need liblld-22-dev "the libraries and headers of LLD 22" \
    test -e "$llvm_prefix/include/lld/Common/Driver.h"
  need lld-22 "ld.lld 22" llvm_tool ld.lld
  need clang-22 "clang 22" llvm_tool clang++
  need libzstd-dev "the headers of zstd" has_header zstd.h
  need zlib1g-dev "the headers of zlib" has_header zlib.h
  need libgtest-dev "GoogleTest" has_header gtest/gtest.h
  need libgmock-dev "GoogleMock" has_header gmock/gmock.h
  need cmake "CMake 3.25 or later" has_command cmake
  need ninja-build "Ninja" has_command ninja
  need patchelf "patchelf" has_command patchelf
  need ccache "ccache" has_command ccache
  need python3-venv "Python 3.11 or later, with venv" \
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'
  if [[ $dev ]]; then
    need clang-format-22 "clang-format 22" llvm_tool clang-format
    need clang-tidy-22 "clang-tidy 22" llvm_tool clang-tidy
    need gcc "a C compiler named cc, for the benchmarks" has_command cc
    need libclang-rt-22-dev "the sanitizers of clang 22" \
      compgen -G "$llvm_prefix/lib/clang/22/lib/*/libclang_rt.tsan*.a"
    need git "Git" has_command git
    need xz-utils "xz" has_command xz
    if is_debian_12; then
      need g++ "g++, for torch.compile" has_command g++
      need python3-dev "the headers of Python, for torch.compile" compgen -G '/usr/include/python3*/Python.h'
      # Elsewhere the tests take the MPI that there is, or are skipped.
      need openmpi-bin "Open MPI" has_command mpirun.openmpi
      need libopenmpi-dev "the headers of Open MPI" compgen -G '/usr/lib/*/openmpi/include/mpi.h'
      need libmpich-dev "MPICH and its headers" compgen -G '/usr/include/*/mpich/mpi.h'
      need qemu-user "qemu for Arm" has_command qemu-aarch64
      need libstdc++-12-dev-arm64-cross "the libraries of Arm" test -e /usr/aarch64-linux-gnu/include/c++
      need iproute2 "ip" has_command ip
    fi
  fi
}

install_packages() {
  local sudo=() list mirror
  list=$(printf '\n  %s' "${descriptions[@]}")
  if ! is_debian_12; then
    find_conda >/dev/null || fail "install micromamba or another conda, or else these:$list"
    install_from_conda ${dev:+clang-format=22 clang-tools=22 git xz}
    return
  elif ((EUID != 0)); then
    has_command sudo || fail "as root, run: apt-get install ${packages[*]}"
    sudo=(sudo)
  fi
  echo "Installing:$list"
  "${sudo[@]}" apt-get update -qq
  # LLVM 22 is among the security updates, which debootstrap leaves out.
  if [[ ${packages[*]} == *-22* ]] && ! apt-cache show clang-22 &>/dev/null; then
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sed -n 1p)
    echo "Adding Debian's security updates to the sources of apt:"
    echo "deb ${mirror%/}-security bookworm-security main" |
      "${sudo[@]}" tee /etc/apt/sources.list.d/bookworm-security.list
    "${sudo[@]}" apt-get update -qq
  fi
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${packages[@]}"
}

has_toolkit() {
  { has_command ptxas || cuda_file bin/ptxas; } && cuda_file nvvm/libdevice/libdevice.10.bc &&
    cuda_file include/cuda.h && cuda_file include/nccl.h
} >/dev/null

install_python_packages() {
  local lists=(-r requirements.txt)
  has_toolkit || lists+=(-r requirements-cuda.txt)
  [[ ! $dev ]] || lists+=(-r requirements-dev.txt)
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  echo "Bringing .venv up to date"
  .venv/bin/pip install --quiet --disable-pip-version-check "${lists[@]}"
  [[ ! $dev ]] ||
    .venv/bin/pip install --quiet --disable-pip-version-check --no-deps -r requirements-peers.txt
  local newest=requirements-transformers-newest.txt folder=.venv/transformers-newest
  if [[ $dev ]] && ! cmp -s "$newest" "$folder/$newest"; then
    rm -rf "$folder"
    .venv/bin/pip install --quiet --disable-pip-version-check --no-deps --target "$folder" -r "$newest"
    cp "$newest" "$folder"
  fi
}

if [[ ${MLIR_DIR:-} && ! -e $MLIR_DIR/MLIRConfig.cmake ]]; then
  fail "MLIR_DIR is $MLIR_DIR, which holds no MLIRConfig.cmake"
fi
find_missing
((${#packages[@]} == 0)) || install_packages
install_python_packages
