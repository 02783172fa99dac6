#!/bin/bash
# Runs the same steps under each scheduling policy, as a job array, and keeps a trace and its report
# in policies-JOB_ID/POLICY/. The arguments are the flags of `tilegrad train`:
#
#     sbatch compare-policies.sh --model gpt2 --data synthetic --batch 64
#     tilegrad report policies-JOB_ID/{tilegrad,dmdas}/trace.json
#
#SBATCH --job-name=policies
#SBATCH --array=0-3
#SBATCH --exclusive
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=20:00
set -euo pipefail

# One for each index of --array. `tilegrad info` lists the others.
policies=(tilegrad dmdas lws eager)
policy=${policies[SLURM_ARRAY_TASK_ID]}
out=policies-$SLURM_ARRAY_JOB_ID/$policy

# The first steps plan, allocate and settle the policy's estimates, so they are not traced.
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" tilegrad train --steps 20 --trace-steps 11:20 "$@" \
    --sched "$policy" --out "$out" --trace "$out/trace.json"
tilegrad report "$out/trace.json" | tee "$out/report.txt"
