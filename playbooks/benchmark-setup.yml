---
- name: Prepare for benchmarks
  hosts: slurm_controller:compute
  gather_facts: false
  become: true
  tags: [benchmark]
  roles:
    - gpufleet.cluster.benchmark
