---
- name: Get the cluster's munge key
  gpufleet.cluster.munge_key:
    adopt: "{{ slurm_plan.key_holder is not none }}"
    given: "{{ munge_key }}"
  delegate_to: "{{ slurm_plan.key_holder | default(groups.slurm_controller[0], true) }}"
  run_once: true  # noqa: run-once[task]
  no_log: true
  register: munge_secret

- name: Install the key and run munge
  gpufleet.cluster.slurm_step:
    step: install_key
    key: "{{ munge_secret.key }}"
  register: munge_daemon
