#!/usr/bin/env bash
# A Ray cluster inside one Slurm job, which requeues itself until the manifest is done. With `factory` on the PATH:
#   factory plan manifest.yaml --cluster
#   sbatch cluster/slurm.sh manifest.yaml
# The progress and the result go to slurm-JOB.out, and Ray's own messages to slurm-JOB.ray.log.
# Fit the lines below to your cluster. For nodes without GPUs, delete the one that asks for them.
#SBATCH --job-name=stimuli
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@90
set -euo pipefail

say() {
  echo "$(date +%T) $*"
}

is_running() {
  kill -0 "$1" 2>/dev/null
}

# If Slurm's SIGTERM met a sleep in the foreground, the shell would write "Terminated" into the log.
pause() {
  sleep 1 &
  wait $! || true
}

# Runs on each node. Ray would count the whole node, so it is told the job's allotment there.
start_ray() {
  local cpus=$SLURM_CPUS_ON_NODE
  local gpus=${SLURM_GPUS_ON_NODE:-0}
  local megabytes=$((${SLURM_MEM_PER_NODE:-0} + ${SLURM_MEM_PER_CPU:-0} * cpus + ${SLURM_MEM_PER_GPU:-0} * gpus))
  local allotment=(--num-cpus="$cpus" --num-gpus="$gpus" --object-store-memory=1000000000)
  # With --mem=0, the job does have all of the node's memory.
  if ((megabytes > 0)); then
    allotment+=(--memory=$((megabytes * 1024 * 1024)))
  fi
  local any_free_ports=(--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
  ray start --block "${allotment[@]}" "${any_free_ports[@]}" "$@" >&2 ||
    say "Ray has failed on $SLURMD_NODENAME. Its messages are in $ray_log."
}

# The driver publishes the catalog when it is told to end. This returns its status, which is 0 if nothing is left.
stop_driver() {
  if [[ -z $driver ]]; then
    return 143
  fi
  kill -TERM "$driver" 2>/dev/null || true
  wait "$driver"
}

# Looks for a progress line such as "3% 120 of 4,000 made" in this attempt's part of the job's log.
has_made_stimuli() {
  grep -qE '% [1-9][0-9,]* of [0-9,]+ made' <(tail -c "+$((earlier_log_bytes + 1))" /dev/stderr)
}

# Slurm itself requeues a job that is pre-empted or loses a node, but not one that is out of time.
on_time_limit() {
  say "The time limit is near."
  if stop_driver; then
    exit 0
  fi
  # Such a job, as one that waits for a GPU that it was not given, would come back and use up its allotment for ever.
  if ! has_made_stimuli; then
    say "This attempt made nothing, so the job is not requeued. Ask for more time, or for what it was waiting for."
    exit 1
  fi
  say "The job goes back into the queue."
  trap - TERM # the requeue sends it, and the driver has already ended
  scontrol requeue "$SLURM_JOB_ID"
  exit
}

# At a pre-emption or `scancel`, Slurm ends Ray too, and Ray may take the driver with it before that has published.
on_termination() {
  local status=0
  stop_driver || status=$?
  if ((status != 0 && status != 143)); then
    say "The run was cut off. What was finished is kept, and the next attempt adds it to catalog.parquet."
  fi
  exit "$status"
}

driver=
earlier_log_bytes=$(stat --dereference --format=%s /dev/stderr)
trap on_time_limit USR1
trap on_termination TERM

manifest=${1:?usage: sbatch slurm.sh MANIFEST [OPTIONS OF factory run]}
shift

if ! factory=$(command -v factory); then
  say "The command \`factory\` is not on the PATH. Activate its environment, and submit the job again."
  exit 2
fi
# `uv tool install` puts only a link to `factory` on the PATH. The `ray` that belongs to it lies beside its target.
PATH="$(dirname "$(realpath "$factory")"):$PATH"

# Nodes may be shared, so the token, the ports and the folder belong to this job, and `ray stop` is never used.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN
export RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
export RAY_worker_niceness=0
# Slurm ends the head along with the nodes, which would then wait for it until Slurm kills them.
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
ray_folder=$(mktemp -d "${RAY_TMPDIR:-/tmp}/ray-$SLURM_JOB_ID-XXX")
as_head=(--head --port=0 --include-dashboard=false --temp-dir="$ray_folder")
# Where gRPC is installed, every head would serve Ray's client on port 10001. Elsewhere Ray refuses this option.
if python3 -c 'import grpc' 2>/dev/null; then
  as_head+=(--ray-client-server-port=$((10000 + SLURM_JOB_ID % 10000)))
fi

export ray_log=slurm-$SLURM_JOB_ID.ray.log
export -f start_ray say
step=(srun --overlap --export=ALL --kill-on-bad-exit=0 --ntasks-per-node=1)
# Some releases of Slurm do not pass this on from the job to its steps.
if [[ -n ${SLURM_CPUS_PER_TASK:-} ]]; then
  step+=(--cpus-per-task="$SLURM_CPUS_PER_TASK")
fi
# shellcheck disable=SC2016  # the arguments are expanded on the node
task=(bash -c 'start_ray "$@"' start_ray)

say "Starting Ray on $SLURM_JOB_NODELIST (attempt $((${SLURM_RESTART_COUNT:-0} + 1)))."
"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" "${task[@]}" "${as_head[@]}" 2>>"$ray_log" &
head=$!
# The head writes its address to this file once it is ready.
until [[ -s $ray_folder/ray_current_cluster ]]; do
  if ! is_running "$head"; then
    say "Ray did not start. These are the last lines of $ray_log:"
    tail -n 20 "$ray_log"
    exit 1
  fi
  pause
done
address=$(<"$ray_folder/ray_current_cluster")

others=$((SLURM_JOB_NUM_NODES - 1))
if ((others > 0)); then
  "${step[@]}" --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" "${task[@]}" --address="$address" \
    2>>"$ray_log" &
fi

factory run "$manifest" --address "$address" "$@" &
driver=$!
while is_running "$driver" && is_running "$head"; do
  pause
done
# Without the head, the driver can do no more than publish. Slurm ends Ray's steps when this script exits.
stop_driver
