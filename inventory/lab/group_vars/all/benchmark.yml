---
# The lab's links carry 10 MB/s and its disks 30 MB/s, so the suites are small.
benchmark_suite: lab
benchmark_suites:
  lab:
    nccl:
      - &pairs {shape: pairs, gpus: 1, min_size: 2M, max_size: 2M, iterations: 2, time_limit_s: 20}
    fio: &fio {jobs: [seq-read], size: 16M, runtime_s: 2, time_limit_s: 30}
  lab-network:
    nccl: [*pairs]
  lab-rails:
    nccl:
      - {<<: *pairs, shape: rails, min_size: 1M, max_size: 1M}
  lab-storage:
    fio: *fio
  lab-full:
    nccl:
      - &every
        shape: node
        collectives: [all_reduce, all_gather, reduce_scatter, alltoall]
        min_size: 256K
        max_size: 1M
        iterations: 2
        time_limit_s: 60
      - {<<: *every, shape: pairs, gpus: 1, max_size: 2M}
      - {<<: *pairs, shape: rails, min_size: 1M, max_size: 1M}
      - {<<: *every, shape: sweep, gpus: 1, max_size: 2M}
    fio: {<<: *fio, jobs: [seq-read, seq-write, rand-read, rand-write]}

benchmark_nccl_tests_path: /opt/lab/nccl_tests/bin
benchmark_srun_args: [] # the stand-ins need no MPI
benchmark_rails: [mlx5_0, mlx5_1]
benchmark_tolerance: 0.4 # the nodes share a few cores, and a fault leaves a third of the rate
benchmark_wait_s: 30
