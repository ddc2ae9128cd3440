# Sourced by scripts/gpu-run.sh: the tour, which runs its steps against the clock.

tour_pieces=(tests speed)
piece_seconds=540

# Each piece's stages in order, with their shares of its time. What has run least comes first.
declare -A stages=(
  [tests]="pytorch:18 features:34 kernels:28 memcheck:8 racecheck:7 runtime:5"
  [speed]="models:1"
)
features=(test/e2e/{variants,layers,kernels/test_kernel_checks.py,cluster})

stage_pytorch() { against_the_clock step_pytorch; }
stage_features() { against_the_clock on_all_targets run_pytest -m "$ordinary" "${features[@]}"; }
stage_kernels() { against_the_clock on_all_targets step_tests "${features[@]/#/--ignore=}"; }
stage_memcheck() { against_the_clock on_all_targets step_memcheck; }
stage_racecheck() { against_the_clock on_all_targets step_racecheck; }

stage_runtime() {
  local arguments=()
  step_runtime
}

stage_models() {
  local arguments=("${arguments[@]}") figures=$results/$target/speed status=0
  # Each --only adds cases, so the caller's takes the place of ours.
  [[ ${arguments[*]} == *--only* ]] || arguments+=(--only=models)
  rm -f "$figures".{md,json,png}
  step_benchmark || status=$?
  [[ ! -e $figures.json ]] || "$python" -c 'import json, sys
print(len(json.load(sys.stdin)["measurements"]), "cases finished, in", sys.argv[1])' \
    "$target/speed.md" <"$figures.json" >"$outcomes"
  return $status
}

# One run of pytest for all targets, so that they take turns.
on_all_targets() {
  local others=("${targets[@]:1}")
  local arguments=("${others[@]/#/--gpu=}" "${arguments[@]}")
  "$@"
}

# Runs a step of pytest on all cores, for $seconds.
against_the_clock() {
  # Tests are handed out one by one, so that they start in the budget's order.
  local arguments=(--budget="$seconds" --outcomes="$outcomes" --numprocesses="$(nproc)"
    --maxschedchunk=1 -q -rN --tb=short --show-capture=no "${arguments[@]}")
  # pytest ends by itself. The limit is only for when it cannot.
  local seconds=$((seconds + 15))
  # The status 5 says that the caller's arguments select none of this stage's tests.
  OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 "$@" || return $(($? == 5 ? 0 : $?))
}

# Runs a program for at most $seconds, and then ends whatever it left behind on the GPU.
limit_time() (
  timeout --kill-after=5 "$seconds" "$@" &
  # timeout leads a process group of its own.
  trap 'kill -KILL -- "-$!" 2>/dev/null || true' EXIT
  wait $!
)

# Runs $stage for $seconds, and adds its row to $summary and its tests to $details.
run_stage() {
  local start=$SECONDS status=0 skipped=() verdict counts=
  echo "== $stage, for up to $seconds s"
  rm -f "$outcomes"
  ((seconds < 1)) || "stage_$stage" || status=$?
  case $status in
  0) verdict="nothing failed" ;;
  124 | 137) verdict="stopped at its limit" ;;
  *) verdict="failed with the status $status" ;;
  esac
  ((seconds > 0)) || verdict="left out for lack of time"
  ((${#skipped[@]} == 0)) || verdict="left out for lack of compute-sanitizer"
  if [[ -e $outcomes ]]; then
    counts=$(head -n 1 "$outcomes")
    printf '\n## %s\n\n%s\n' "$stage" "$(<"$outcomes")" >>"$details"
  fi
  echo "| $stage | $((SECONDS - start)) | $verdict | $counts |" >>"$summary"
  return $status
}

# A stage has its share of the time that is left, so what one does not use goes to the next ones.
run_piece() {
  local piece=$1 end=$2 target=${targets[0]} launcher=(limit_time)
  local summary=$scratch/summary.md details=$scratch/details.md outcomes=$scratch/outcomes.md
  local entry stage seconds shares=0 status=0
  printf '%s\n' "# Tour: $piece" "" "$(describe_machine), for ${targets[*]}" "" \
    "| Stage | Seconds | Result | Tests |" "|---|---:|---|---|" >"$summary"
  : >"$details"
  for entry in ${stages[$piece]}; do shares=$((shares + ${entry#*:})); done
  for entry in ${stages[$piece]}; do
    stage=${entry%:*}
    seconds=$(((end - SECONDS) * ${entry#*:} / shares))
    shares=$((shares - ${entry#*:}))
    run_stage || status=1
    cat "$summary" "$details" >"$results/$piece.md"
  done
  echo
  cat "$summary"
  return $status
}

# The first piece's time includes unpacking.
run_tour() {
  local piece start=0 status=0
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  mkdir -p "$results"
  for piece in "$@"; do
    run_piece "$piece" $((start + piece_seconds)) 2>&1 | tee "$results/$piece.log" || status=1
    start=$SECONDS
  done
  ((status == 0)) || fail "not every stage passed; see $results"
}
