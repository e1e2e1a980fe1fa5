#!/usr/bin/env bash
# Checks Fovea on a GPU, and times it beside PyTorch's best mode.
#
#   bench/gpu.sh [STAGE...]        all of them if none is named:
#
#   tests sanitizer compare fovea peer fovea-dinov2 peer-dinov2 table sustained photos general-train general-infer
#   precision
#
# Each stage stops itself within ten minutes and ends with a table, and a failure does not stop the others. Settings,
# from the environment:
#   BUILD     the build folder (build)
#   LOGS      where logs and tables go (BUILD/gpu)
#   PHOTOS    a folder laid out as DUTS-TE is, for `compare`, `photos` and `precision`
#   TRAINING  one laid out as DUTS-TR is, for `sustained`, `photos` and `precision` (PHOTOS/../DUTS-TR)
#   DINOV2    the backbone of the two stages named after it (dinov2_small)
#   PYTHON    3.11 or later; `compare` and the `peer` stages need torch, timm, safetensors and pillow (python3)
set -uo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${BUILD:-$root/build}
out=${LOGS:-$build/gpu}
python=${PYTHON:-python3}
twin=$root/bench/twin
mkdir -p "$out"

# Model, job, batch and size, and the backbone unless it is the paper's.
paper_jobs=("pasnet train 6 256" "paanet train 8 256" {pasnet,paanet}" "{"train 32","infer 1","infer 32"}" 256")
dinov2_jobs=({pasnet,paanet}" "{"train 16","infer 1","infer 32"}" 448 ${DINOV2:-dinov2_small}")

# Sets the variables of one of those jobs, with `name` for its logs and `options` for either side's program.
read_job() {
  read -r model kind batch size backbone <<<"$1"
  name=$model${backbone:+-$backbone}-$kind-$batch
  options=(--batch "$batch" --size "$size" ${backbone:+--backbone "$backbone"})
}

# Where cuDNN is installed only as PyTorch's dependency, use that one.
wheels=$("$python" -c 'import glob, sysconfig; print(":".join(glob.glob(sysconfig.get_path("purelib") + "/nvidia/*/lib")))')
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${wheels:-/usr/local/cuda/lib64}

# run NAME COMMAND...: logs to NAME.log, and adds a row to the stage's table of commands.
run() {
  local name=$1 log=$out/$1.log started=$SECONDS left=$((deadline - SECONDS)) verdict=ok last=
  shift
  if ((left <= 0)); then
    verdict="NO TIME"
    : >"$log"
  else
    timeout "$left" "$@" >"$log" 2>&1 || { verdict=FAILED; echo "$log ends:"; tail -n 15 "$log" | cut -c 1-300; }
    last=$(tail -n 1 "$log" | grep -v '^{' | tr '|' / | cut -c 1-120)
  fi
  echo "| $name | $verdict | $((SECONDS - started)) | $last |" >>"$commands"
  [[ $verdict == ok ]]
}

pids=()
start() {
  run "$@" &
  pids+=($!)
}

# Fails if any command that was started did.
wait_for_all() {
  local pid status=0
  for pid in "${pids[@]}"; do wait "$pid" || status=1; done
  pids=()
  return $status
}

gpu_tests=("$build/tests/test_cuda" --test-suite=gpu --no-skip)

# If the first passes and the second does not, the fault is in a library call or in the graph.
stage_tests() {
  start tests-reference env FOVEA_CUDA_KERNELS=reference FOVEA_CUDA_REPLAY=steps "${gpu_tests[@]}"
  start tests "${gpu_tests[@]}"
  wait_for_all
}

stage_sanitizer() {
  local tool
  for tool in memcheck racecheck synccheck; do
    start "$tool" env FOVEA_CUDA_KERNELS=reference compute-sanitizer --tool "$tool" --error-exitcode 1 "${gpu_tests[@]}" \
      --test-case='the op table*,awkward shapes*,narrow*,random graphs*,a norm*,batches*,attention to*,an MLP*'
  done
  wait_for_all
}

stage_compare() {
  local model precision
  [[ -d ${PHOTOS:-} ]] || { echo "FAILED   set PHOTOS to a folder laid out as DUTS-TE is"; return 1; }
  for model in pasnet paanet; do
    for precision in fp32 bf16; do
      start "compare-$model-$precision" env OMP_NUM_THREADS=$((($(nproc) + 3) / 4)) "$python" "$twin/compare.py" \
        "$build/bin" "$model" --data "$PHOTOS" --device cuda --precision "$precision"
    done
  done
  wait_for_all
}

# Each job starts with an empty kernel cache, and then runs again with what that left. One that hangs is stopped early,
# to leave time for the others.
time_fovea() {
  local job model kind batch size backbone name options cache state flags status=0
  for job; do
    read_job "$job"
    cache=$(mktemp -d)
    rm -f "$out/fovea-$name"-*.log
    for state in cold warm profile; do
      [[ $state == profile ]] && flags=(--profile) || flags=()
      run "fovea-$name-$state" env XDG_CACHE_HOME="$cache" timeout --foreground 150 \
        "$build/bin/fovea-bench" --model "$model" --job "$kind" "${options[@]}" --device cuda --precision bf16 \
        "${flags[@]}" || { status=1; break; }
    done
    rm -r "$cache"
  done
  return $status
}

# All jobs compile at once, for minutes. Then they are timed one at a time.
time_peer() {
  local job model kind batch size backbone name options layout turns
  turns=$(mktemp -d)
  for job; do
    read_job "$job"
    [[ $name == pasnet-train-* ]] && layout=nchw || layout=nhwc
    start "peer-$name" "$python" "$twin/time_gpu.py" "$model" "$kind" "${options[@]}" --layout "$layout" \
      --take-turns "$turns" $#
  done
  wait_for_all
  local status=$?
  rm -r "$turns"
  return $status
}

stage_fovea() { time_fovea "${paper_jobs[@]}"; }
stage_peer() { time_peer "${paper_jobs[@]}"; }
stage_fovea-dinov2() { time_fovea "${dinov2_jobs[@]}"; }
stage_peer-dinov2() { time_peer "${dinov2_jobs[@]}"; }

# check NAME: one of those in gpu_targets.py. Its table is kept as NAME.md.
check() {
  {
    nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
    timeout --kill-after 15 570 "$python" "$root/bench/gpu_targets.py" "$1" "$build/bin" "$out" \
      "${TRAINING:-${PHOTOS:-PHOTOS}/../DUTS-TR}" "${PHOTOS:-PHOTOS}"
  } | tee "$out/$1.md"
}

stages=(tests sanitizer compare fovea peer fovea-dinov2 peer-dinov2 table sustained photos general-train general-infer
        precision)
(($# > 0)) || set -- "${stages[@]}"
for stage; do
  [[ " ${stages[*]} " == *" $stage "* ]] || { echo "there is no stage '$stage'; see the top of $0" >&2; exit 2; }
done
commands=$(mktemp)
trap 'rm "$commands"' EXIT
status=0
for stage; do
  echo "== $stage"
  deadline=$((SECONDS + 570))
  if declare -F "stage_$stage" >/dev/null; then
    printf '| Log | Result | Seconds | Last line |\n|---|---|---|---|\n' >"$commands"
    "stage_$stage" || status=1
    cat "$commands"
    [[ $stage == fovea* || $stage == peer* ]] && check table  # which only its own stage judges
  else
    check "$stage" || status=1
  fi
done
exit $status
