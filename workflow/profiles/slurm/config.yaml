# panjen run -- --workflow-profile slurm
# Needs the `slurm` extra, and the environment, data and results on a file system that the nodes share.
executor: slurm
jobs: 50
nolock: true
rerun-incomplete: true
latency-wait: 60
default-resources:
  runtime: 120
