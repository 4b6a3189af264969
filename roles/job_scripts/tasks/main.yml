---
- name: Install the job scripts
  gpufleet.cluster.files:
    folders:
      - path: "{{ job_scripts_dir }}"
    copies: "{{ query('gpufleet.cluster.job_scripts') }}"
