#!/usr/bin/env bash
# A Ray cluster inside one Slurm job, which requeues itself until the manifest is done:
#   sbatch cluster/slurm.sh manifest.yaml
# Submit it with the environment that holds `factory` and `ray` active, after `factory plan manifest.yaml --cluster`.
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

# Ray would count the whole node, so each node is told its own allotment. With --mem=0 that is the whole node.
# shellcheck disable=SC2016  # these are expanded on the node
node='cpus=$SLURM_CPUS_ON_NODE gpus=${SLURM_GPUS_ON_NODE:-0}
  megabytes=$((${SLURM_MEM_PER_NODE:-0} + ${SLURM_MEM_PER_CPU:-0} * cpus + ${SLURM_MEM_PER_GPU:-0} * gpus))
  ((megabytes == 0)) || set -- "$@" --memory=$((megabytes * 1024 * 1024))
  exec ray start --block --num-cpus="$cpus" --num-gpus="$gpus" --object-store-memory=1000000000 \
    --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 "$@"'
each=(--overlap --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")

# Where Ray's client is installed, the head serves it on port 10001. Elsewhere it refuses the option.
as_head=(--head --port="$port" --include-dashboard=false --temp-dir="/tmp/ray-$SLURM_JOB_ID")
if python -c 'import sys, ray._private.utils as ray; sys.exit(bool(ray.get_ray_client_dependency_error()))'; then
  as_head+=(--ray-client-server-port=$((port - 10000)))
fi

srun "${each[@]}" --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" bash -c "$node" ray "${as_head[@]}" &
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
