---
# What a benchmark runs. Choose one with `benchmark_suite`; add or replace one in `benchmark_suites`.
#
# nccl: a list of tests, each with
#   shape:         node (inside each node), pairs, rails (pairs, once for each NIC) or sweep (2, 4, 8, ... nodes)
#   collectives:   of all_reduce, all_gather, reduce_scatter and alltoall     default: [all_reduce]
#   gpus:          for each node, a number or "all"                           default: all
#   min_size, max_size:  sizes double in between; the largest is judged       default: 512M, 8G
#   iterations:    for each size                                              default: 20
#   time_limit_s:  a run that takes longer is cancelled and counts as a hang  default: 300
#
# fio: for each of `benchmark_filesystems`
#   jobs:          names of files in benchmark/fio/
#   size:          total of a job's scratch files                             default: 4G
#   runtime_s:     for each job                                               default: 15
#   direct:        bypass the page cache                                      default: true
#   time_limit_s:  as above; it includes writing the file that a job reads    default: 300
#
# training: a suite by itself, which needs TensorFlow; see docs/training-benchmark.md
#   modes:         the ways to train that are compared                        default: all five
#   rows, features, targets:  of the generated data                           default: 671, 800, 8
#   epochs, batch, seed:  the batch is split among the devices                default: 100, 64, 1
#   logical_cpus:  devices for the mirrored modes where there is no GPU       default: 2
#   time_limit_s:  for each mode                                              default: 600

quick:
  nccl:
    - shape: pairs
      min_size: 2G
      max_size: 2G
      time_limit_s: 120

standard:
  nccl:
    - shape: node
    - shape: pairs
  fio:
    jobs: [seq-read, seq-write]

full:
  nccl:
    - shape: node
      collectives: &every [all_reduce, all_gather, reduce_scatter, alltoall]
    - shape: pairs
      collectives: *every
    - shape: rails
      gpus: 1
      max_size: 2G
    - shape: sweep
      collectives: *every
      min_size: 1M
      time_limit_s: 600
  fio:
    jobs: [seq-read, seq-write, rand-read, rand-write]

# The NCCL part of `gpufleet accept`. It runs the shapes node, pairs and rails. Its sizes are those of `standard`, so
# that one baseline serves both.
accept:
  nccl:
    - shape: node
    - shape: pairs

storage:
  fio:
    jobs: [seq-read, seq-write, rand-read, rand-write]

training:
  training:
    modes: [one-gpu, mirrored, mirrored-nccl, mirrored-one-device, cpu]
