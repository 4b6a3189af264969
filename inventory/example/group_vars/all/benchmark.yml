---
# docs/reference.md describes these and more. Most may also be set for a group.
benchmark_nccl_tests_path: /opt/nccl-tests/build # built with MPI=1
benchmark_modules: [nccl]
benchmark_rails: [mlx5_0, mlx5_1, mlx5_2, mlx5_3, mlx5_4, mlx5_5, mlx5_6, mlx5_7]
benchmark_filesystems:
  - {path: /var/tmp, local: true}
  - {path: /home/shared}
# benchmark_schedule: Sun 03:00
