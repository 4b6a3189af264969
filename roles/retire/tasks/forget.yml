---
- name: Stop their daemons, if they can be reached # noqa: run-once[task]
  gpufleet.cluster.retire_step:
    step: stop_daemons
    machine: "{{ item }}"
  loop: "{{ retire_plan.machines }}"
  loop_control:
    label: "{{ item.node }}"
  delegate_to: "{{ item.target }}"
  run_once: true

- name: Tell the health service
  ansible.builtin.import_role:
    name: gpufleet.cluster.roster
  when: retire_plan.has.health_service

- name: Tell the benchmark
  gpufleet.cluster.benchmark_settings:
  when: retire_plan.has.benchmarks and 'slurm_controller' in group_names

- name: Take the nodes out of /etc/hosts
  ansible.builtin.include_role:
    name: gpufleet.cluster.base
    tasks_from: hosts
  when: retire_plan.has.hosts_lines and base_set_host_names | default(true) | bool
