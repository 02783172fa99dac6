#!/bin/bash
# Trains through any number of preemptions and time limits, with one submission. The arguments are
# the flags of `tilegrad train`. Without --out, the run goes to runs/job-JOB_ID.
#
#     sbatch --partition=scavenge requeue.sh --model gpt2 --data tokens/ --batch 64
#
#SBATCH --job-name=tilegrad
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=4:00:00
set -euo pipefail

# Name this task as ARRAY_TASK. In a job array, one task's SLURM_JOB_ID is also the id of the whole
# array, and requeueing that would requeue every task.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}

# A heterogeneous job has a line for each component, and the first speaks for all.
ask_slurm() {
    squeue --noheader --jobs "$job" --format "$1" | sed -n 1p
}

cpus=${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_PER_TASK_HET_GROUP_0}
status=0
srun --cpus-per-task "$cpus" \
    tilegrad train --out "runs/job-$job" --time-limit "$(ask_slurm %L)" "$@" || status=$?

# 75 is "stopped, with its state saved". A job that is no longer running was either cancelled, and
# must stay so, or preempted, and Slurm has requeued it already.
if [[ $status == 75 && $(ask_slurm %T) == RUNNING ]]; then
    scontrol requeue "$job"
fi
exit "$status"
