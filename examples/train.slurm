#!/bin/bash
#SBATCH --job-name=jvolsim
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue

# sbatch examples/train.slurm DATA RUN [more flags of train surrogate]
#
# DATA and RUN are folders that all nodes see, or in a bucket. Submit the same line again after a failure or the time
# limit, on any number of nodes, and both steps resume.
set -euo pipefail
export DATA=$1 RUN=$2
shift 2

# Each task simulates its own shard, on its own GPU. RECIPE may name another recipe.
export RECIPE=${RECIPE:-datasets/paper/kolmogorov.toml}
# shellcheck disable=SC2016  # Each task expands these for itself.
srun --kill-on-bad-exit bash -c '
    CUDA_VISIBLE_DEVICES=$SLURM_LOCALID jvolsim generate "$RECIPE" --out "$DATA" --shard "$SLURM_PROCID/$SLURM_NTASKS"'

# All tasks must see all GPUs of their node, so do not bind them. JAX gives each task one.
srun --kill-on-bad-exit jvolsim train surrogate "$DATA" --out "$RUN" --slurm --batch 32 --steps 100000 "$@"
