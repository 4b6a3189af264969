---
- name: Drain the nodes and wait for their jobs # noqa: run-once[task]
  gpufleet.cluster.retire_step:
    step: take_out
    nodes: "{{ retire_plan.nodes }}"
    wait_minutes: "{{ retire_wait_minutes }}"
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true
  register: retire_drain
