---
- name: Run slurmdbd
  gpufleet.cluster.service:
    name: slurmdbd
    port: "{{ slurm_database_conf.port }}"
