---
- name: Clear gpufleet-controller's record of the old hardware
  ansible.builtin.command:
    argv: [/usr/local/bin/gpufleet, release, --new-hardware, "{{ replace_turn.node }}"]
  environment: "{{ health_service_environment | default({}) }}"
  changed_when: true
  when: replace_plan.has.health_service

- name: Check whether similar nodes have gpufleet's modulefiles # noqa: run-once[task]
  ansible.builtin.find:
    paths: >-
      {{ lookup('gpufleet.cluster.play_hostvars', item).gpufleet_modulefiles_dir | default('/usr/local/modulefiles') }}
    recurse: true
    contains: "# Written by gpufleet"
  loop: "{{ replace_plan.models }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: replace_modulefiles

- name: Publish the modulefiles
  ansible.builtin.include_role:
    name: gpufleet.cluster.modulefiles
    rolespec_validate: false # the role checks its variables itself
  when: replace_modulefiles.results | selectattr('matched') | length > 0

# A node that is resumed before slurmd has registered goes down as "unexpectedly rebooted".
- name: Wait for slurmd
  gpufleet.cluster.new_hardware:
  register: replace_slurmd
  until: replace_slurmd.runs_slurmd | default(false)
  retries: "{{ _replace_retries }}"
  delay: "{{ _replace_retry_s }}"

- name: Check health
  gpufleet.cluster.health_check:
  register: replace_health
  until: replace_health.status in ['ok', 'warn']
  ignore_errors: true
  retries: "{{ _replace_retries }}"
  delay: "{{ _replace_retry_s }}"

- name: Keep the node drained if it fails the health check
  ansible.builtin.fail:
    msg: "{{ replace_turn.node }} stays drained: {{ replace_health.msg }}. Fix that, and run the same command."
  when: replace_health.status not in ['ok', 'warn']

- name: Reserve the nodes, which get no job before they are tested # noqa: run-once[task]
  gpufleet.cluster.new_nodes:
    step: reserve
    replaced: "{{ ansible_play_hosts }}"
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true
  register: replace_reserved
  when: replace_plan.has.health_service and health_service_accept_new_nodes | default(false) | bool

- name: Put the node into service
  gpufleet.cluster.replace_step:
    step: put_back
    wait_minutes: "{{ replace_recovery_minutes }}"
  delegate_to: "{{ groups.slurm_controller[0] }}"

- name: Let gpufleet-controller drain the nodes until they are tested # noqa: run-once[task]
  gpufleet.cluster.new_nodes:
    step: hand_over
  environment: "{{ health_service_environment | default({}) }}"
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true
  when: replace_reserved is not skipped
