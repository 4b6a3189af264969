"""Run and judge nccl-tests and fio."""
