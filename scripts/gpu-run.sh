#!/usr/bin/env bash
# Unpacks what scripts/gpu-pack.sh made, and runs the tests, the benchmark and
# the tuner on this machine's GPUs, without MLIR or a network. See
# docs/gpu-testing.md.

source "$(dirname "$0")/common.sh"

all_steps=(runtime tests memcheck racecheck nccl pytorch overhead benchmark tune)
usage="usage: $0 [--target=TARGET]... [--results=FOLDER] [STEP]... [-- ARGUMENT...]
The steps are: ${all_steps[*]}"
pack_dir=build-gpu
ATTN_BUILD_DIR=$PWD/build-gpu-unpacked
results=$ATTN_BUILD_DIR/results
python=${PYTHON:-python3}

unpack() {
  local name archive
  for name in dependencies project; do
    archive=$pack_dir/$name.tar.xz
    [[ -e $archive ]] || fail "there is no $archive; run scripts/gpu-pack.sh where MLIR is"
    if ! cmp -s $archive "$ATTN_BUILD_DIR/$name.tar.xz"; then
      "$python" -m tarfile --extract $archive "$ATTN_BUILD_DIR"
      cp $archive "$ATTN_BUILD_DIR"
    fi
  done
}

find_nvidia_software() {
  local folders
  ATTN_PTXAS=${ATTN_PTXAS:-$(command -v ptxas || cuda_file bin/ptxas)} ||
    fail "found no ptxas; set ATTN_PTXAS"
  ATTN_LIBDEVICE=${ATTN_LIBDEVICE:-$(cuda_file nvvm/libdevice/libdevice.10.bc)} ||
    fail "found no libdevice.10.bc; set ATTN_LIBDEVICE"
  export ATTN_PTXAS ATTN_LIBDEVICE
  # PyTorch's NCCL and cuBLAS are those at hand on most machines.
  if folders=$("$python" -c 'import glob, nvidia
print(*glob.glob(nvidia.__path__[0] + "/*/lib"), sep=":")' 2>/dev/null); then
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folders
  fi
}

# Hopper has two families of kernels, and `cuda` would reach only the first.
choose_targets() {
  local capability
  capability=$(nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) || true
  if [[ $capability == 9.0 ]]; then targets=(sm_90a sm_90); else targets=(cuda); fi
}

run_pytest() { "$python" -m pytest test/e2e --gpu="$target" "$@" "${arguments[@]}"; }
run_benchmarks() { "$python" -m benchmarks "$@" --target="$target" "${arguments[@]}"; }

sanitize() {
  local sanitizer
  sanitizer=$(command -v compute-sanitizer || cuda_file bin/compute-sanitizer) ||
    { skipped+=("$1 for $target") && return; }
  run_pytest -m sanitized --launcher="$sanitizer --tool=$1 --error-exitcode=9"
}

step_runtime() { "$ATTN_BUILD_DIR/bin/attn-runtime-cuda-tests" --gtest_brief=1 "${arguments[@]}"; }
step_tests() { run_pytest -m 'not processes and not model and not pytorch'; }
step_memcheck() { sanitize memcheck; }
step_racecheck() { sanitize racecheck; }
step_nccl() { run_pytest -m 'processes and not pytorch'; }
step_pytorch() { run_pytest -m 'pytorch and not model'; }
step_overhead() { "$python" -m benchmarks overhead "${arguments[@]}"; }
step_benchmark() { run_benchmarks speed --output="$results/$target"; }
step_tune() { mkdir -p "$results/$target" && run_benchmarks tune | tee "$results/$target/plans.txt"; }

steps=()
targets=()
while (($#)) && [[ $1 != -- ]]; do
  case $1 in
  --target=?*) targets+=("${1#*=}") ;;
  --results=?*) results=${1#*=} ;;
  *)
    declare -F "step_$1" >/dev/null || fail "$usage"
    steps+=("$1")
    ;;
  esac
  shift
done
arguments=("${@:2}")
((${#steps[@]})) || steps=("${all_steps[@]}")
((${#targets[@]})) || choose_targets

export PYTHONUNBUFFERED=1
unpack
find_nvidia_software
echo "attnc $(<"$ATTN_BUILD_DIR/commit")"
! has_command nvidia-smi || nvidia-smi --query-gpu=name,driver_version --format=csv,noheader

# A failure does not stop the later steps.
failed=()
skipped=()
for step in "${steps[@]}"; do
  for target in "${targets[@]}"; do
    echo "== $step for $target"
    SECONDS=0
    "step_$step" || failed+=("$step for $target")
    echo "== $step for $target took $SECONDS s"
    # These test the runtime and the Python package, whatever the kernels.
    [[ $step != @(runtime|nccl|pytorch|overhead) ]] || break
  done
done
((${#skipped[@]} == 0)) || printf 'Found no compute-sanitizer, and skipped %s\n' "${skipped[@]}"
((${#failed[@]} == 0)) || fail "these failed:$(printf '\n  %s' "${failed[@]}")"
