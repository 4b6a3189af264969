---
# The lab's links carry 10 MB/s and its disks 30 MB/s, so the suites are small.
benchmark_suite: lab
benchmark_suites:
  lab:
    nccl:
      - &pairs {shape: pairs, gpus: 1, min_size: 2M, max_size: 2M, iterations: 2, time_limit_s: 20}
    fio: &fio {jobs: [seq-read], size: 8M, runtime_s: 2, time_limit_s: 30}
  lab-network:
    nccl: [*pairs]
  accept:
    nccl:
      - {shape: node, gpus: 2, min_size: 2M, max_size: 2M, iterations: 2, time_limit_s: 20}
      - *pairs
  lab-rails:
    nccl:
      - &rails {shape: rails, gpus: 1, min_size: 1M, max_size: 1M, iterations: 2, time_limit_s: 20}
  lab-storage:
    fio: *fio
  lab-full:
    nccl:
      - shape: node
        collectives: &every [all_reduce, all_gather, reduce_scatter, alltoall]
        min_size: 512K
        max_size: 1M
        iterations: 2
      - {shape: pairs, collectives: *every, gpus: 1, min_size: 1M, max_size: 2M, iterations: 2}
      - *rails
      - {shape: sweep, collectives: *every, gpus: 1, min_size: 512K, max_size: 2M, iterations: 2}
    fio: {jobs: [seq-read, seq-write, rand-read, rand-write], size: 8M, runtime_s: 2}

benchmark_nccl_tests_path: /opt/lab/nccl_tests/bin
benchmark_srun_args: [] # the stand-ins need no MPI
benchmark_rails: [mlx5_0, mlx5_1]
benchmark_tolerance: 0.35 # the nodes share a few cores, and a fault leaves a third of the rate at most
benchmark_wait_s: 30
benchmark_accept_load_s: 1
benchmark_accept_burn_in_s: 2
