---
# The acceptance test, with the simulated gpu_burn and nccl-tests. A node has two processors, so it runs two ranks.
benchmark_suites:
  accept:
    nccl:
      - {shape: node, gpus: 2, min_size: 64K, max_size: 64K, iterations: 1}
benchmark_srun_args: [] # the stand-ins need no MPI
benchmark_accept_load_s: 1
benchmark_accept_burn_in_s: 2
