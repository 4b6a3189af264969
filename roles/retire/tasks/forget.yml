---
- name: Stop the daemons of the retired nodes that are reachable # noqa: run-once[task]
  gpufleet.cluster.retire_step:
    step: stop_daemons
    machine: "{{ item }}"
  loop: "{{ retire_plan.machines }}"
  loop_control:
    label: "{{ item.node }}"
  delegate_to: "{{ item.target }}"
  run_once: true

- name: Remove the nodes from gpufleet-controller's list
  ansible.builtin.import_role:
    name: gpufleet.cluster.roster
  when: retire_plan.has.health_service

- name: Remove the nodes from the benchmark's settings
  gpufleet.cluster.benchmark_settings:
  when: retire_plan.has.benchmarks and inventory_hostname in groups.slurm_controller[:1]

- name: Remove the nodes from /etc/hosts
  ansible.builtin.include_role:
    name: gpufleet.cluster.base
    tasks_from: hosts
  when: retire_plan.has.hosts_lines and base_set_host_names | default(true) | bool
