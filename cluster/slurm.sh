#!/usr/bin/env bash
# A Ray cluster inside one Slurm job, which requeues itself until the manifest is done:
#   sbatch cluster/slurm.sh manifest.yaml
# Submit it with the environment that holds `factory` and `ray` active, after `factory plan manifest.yaml`.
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
manifest=${1:?usage: sbatch slurm.sh MANIFEST [OPTIONS OF factory run]}
shift

# Nodes may be shared, so the token, the ports and the folder belong to this job, and `ray stop` is never used.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
export RAY_worker_niceness=0
port=$((20000 + SLURM_JOB_ID % 10000))
head=$(hostname)
address="$head:$port"

# Ray would count the whole node, so each node is told its own allotment.
# shellcheck disable=SC2016  # these are expanded on the node
node='exec ray start --block --num-cpus="$SLURM_CPUS_ON_NODE" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" \
  --memory="$((SLURM_MEM_PER_NODE * 1024 * 1024))" --object-store-memory=1000000000 \
  --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 "$@"'
each=(--overlap --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")

srun "${each[@]}" --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" bash -c "$node" ray \
  --head --port="$port" --include-dashboard=false --temp-dir="/tmp/ray-$SLURM_JOB_ID" &
steps=($!)
trap 'kill "${steps[@]}" 2>/dev/null || true' EXIT
until (: <>"/dev/tcp/$head/$port") 2>/dev/null; do
  kill -0 "${steps[0]}" # ends the job if the head has failed
  sleep 1
done
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun "${each[@]}" --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" bash -c "$node" ray \
    --address="$address" &
  steps+=($!)
fi

factory run "$manifest" --address "$address" "$@" &
driver=$!

# The driver publishes the catalog when told to end. Slurm itself requeues a pre-empted job, but not one out of time.
finish() { kill -TERM "$driver" 2>/dev/null; wait "$driver"; }
trap 'finish || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
trap 'finish; exit' TERM
wait "$driver"
