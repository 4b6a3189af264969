---
- name: Check that the nodes can be retired # noqa: run-once[task]
  gpufleet.cluster.retire_step:
    step: plan
    nodes: "{{ retire_nodes }}"
  delegate_to: "{{ groups.slurm_controller[0] | default(inventory_hostname) }}"
  run_once: true
  register: retire_plan
