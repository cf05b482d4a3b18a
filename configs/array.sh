#!/usr/bin/env bash
# Submits an analysis to Slurm as an array of parts, and a merge that waits for them.
# Usage: configs/array.sh PARTS OUT COMMAND [FLAGS...]
# Set SBATCH_TIMELIMIT, SBATCH_PARTITION and the like in the environment, and CPUS for each part.
# A part that nears its time limit saves itself and requeues.
set -euo pipefail
parts=$1 out=$2
shift 2
common=(--parsable --cpus-per-task="${CPUS:-1}" --output="$out.slurm-%A_%a.txt")
mkdir -p "$(dirname "$out")"

# A minute before its time is up, a part gets SIGUSR1, saves a checkpoint and puts itself back.
array=$(sbatch "${common[@]}" --array="1-$parts" --requeue --signal=USR1@60 --open-mode=append \
    /dev/stdin "$@" --out "$out" <<'PART'
#!/usr/bin/env bash
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" gwasel "$@" --parallel "$SLURM_ARRAY_TASK_ID" "$SLURM_ARRAY_TASK_COUNT" --resume
status=$?
if [ "$status" -eq 75 ]; then scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"; fi
exit "$status"
PART
)

sbatch "${common[@]}" --dependency="afterok:${array%%;*}" /dev/stdin "$out" <<'MERGE'
#!/usr/bin/env bash
exec gwasel merge --out "$1"
MERGE
