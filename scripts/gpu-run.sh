#!/usr/bin/env bash
# Unpacks what scripts/gpu-pack.sh made, and runs the tests, the benchmark and
# the tuner on this machine's GPUs, without MLIR or a network. See
# docs/gpu-testing.md.

source "$(dirname "$0")/common.sh"
source scripts/gpu-tour.sh

all_steps=(runtime tests memcheck racecheck nccl pytorch overhead benchmark tune)
usage="usage: $0 [--target=TARGET]... [--results=FOLDER] [STEP]... [-- ARGUMENT...]
       $0 [--target=TARGET]... [--results=FOLDER] [--seconds=N] tour [PIECE [-- ARGUMENT...]]
The steps are: ${all_steps[*]}
The pieces are: ${tour_pieces[*]}"
pack_dir=build-gpu
ATTN_BUILD_DIR=$PWD/build-gpu-unpacked
results=$ATTN_BUILD_DIR/results
python=${PYTHON:-python3}
# The words that go before each step's program.
launcher=()
ordinary='not processes and not model and not pytorch'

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

describe_machine() {
  echo -n "attnc $(<"$ATTN_BUILD_DIR/commit")"
  ! has_command nvidia-smi ||
    echo -n " on $(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader)"
  echo
}

run() { "${launcher[@]}" "$@" "${arguments[@]}"; }
run_pytest() { run "$python" -m pytest --gpu="$target" "$@"; }
run_benchmarks() { run "$python" -m benchmarks "$@" --target="$target"; }

sanitize() {
  local sanitizer
  sanitizer=$(command -v compute-sanitizer || cuda_file bin/compute-sanitizer) ||
    { skipped+=("$1 for $target") && return; }
  run_pytest test/e2e -m sanitized --launcher="$sanitizer --tool=$1 --error-exitcode=9"
}

step_runtime() { run "$ATTN_BUILD_DIR/bin/attn-runtime-cuda-tests" --gtest_brief=1; }
step_tests() { run_pytest test/e2e -m "$ordinary" "$@"; }
step_memcheck() { sanitize memcheck; }
step_racecheck() { sanitize racecheck; }
step_nccl() { run_pytest test/e2e -m 'processes and not pytorch'; }
step_pytorch() { run_pytest test/e2e -m 'pytorch and not model'; }
step_overhead() { run "$python" -m benchmarks overhead; }
step_benchmark() { run_benchmarks speed --output="$results/$target"; }
step_tune() { mkdir -p "$results/$target" && run_benchmarks tune | tee "$results/$target/plans.txt"; }

steps=()
targets=()
is_tour=false
pieces=()
seconds=
while (($#)) && [[ $1 != -- ]]; do
  case $1 in
  --target=?*) targets+=("${1#*=}") ;;
  --results=?*) results=${1#*=} ;;
  --seconds=*) seconds=${1#*=} ;;
  tour) is_tour=true ;;
  *)
    if $is_tour; then
      [[ $1 && ${stages[$1]:-} ]] || fail "$usage"
      pieces+=("$1")
    else
      declare -F "step_$1" >/dev/null || fail "$usage"
      steps+=("$1")
    fi
    ;;
  esac
  shift
done
arguments=("${@:2}")
if $is_tour; then
  piece_seconds=${seconds:-$piece_seconds}
  ((${#pieces[@]})) || pieces=("${tour_pieces[@]}")
  [[ $piece_seconds =~ ^[1-9][0-9]*$ && ${#steps[@]} == 0 ]] || fail "$usage"
  # pytest and the benchmark have no arguments in common.
  ((${#arguments[@]} == 0 || ${#pieces[@]} == 1)) || fail "$usage"
elif [[ $seconds ]]; then
  fail "$usage"
fi
((${#steps[@]})) || steps=("${all_steps[@]}")
((${#targets[@]})) || choose_targets

export PYTHONUNBUFFERED=1
unpack
find_nvidia_software
describe_machine
if $is_tour; then
  run_tour "${pieces[@]}"
  exit
fi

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
