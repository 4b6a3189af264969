---
- name: Plan again, now that Slurm's release is known
  ansible.builtin.include_tasks: plan.yml
  when: slurm_power_saving | bool and not slurm_plan.release

- name: Install ipmitool
  gpufleet.cluster.packages:
    names: [ipmitool]
  when: slurm_power_saving | bool and slurm_bmcs.uses_ipmi and 'slurm_controller' in group_names
  register: slurm_ipmitool

- name: Match the BMCs again, now that ipmitool can ask them  # noqa: no-handler
  ansible.builtin.include_tasks: bmcs.yml
  when: hostvars[groups.slurm_controller[0]].slurm_ipmitool.changed | default(false)

- name: Store the system UUIDs for the suspend program  # noqa: run-once[task]
  gpufleet.cluster.slurm_bmcs:
    remember: true
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true
  when: slurm_power_saving | bool

# With run_once, an unreachable standby would end the play for all hosts, also when that is ignored.
- name: Store them on the standby too
  gpufleet.cluster.slurm_bmcs:
    remember: true
  delegate_to: "{{ groups.slurm_controller | last }}"
  ignore_unreachable: true
  when: slurm_power_saving | bool and groups.slurm_controller | length > 1 and inventory_hostname == ansible_play_batch[0]

- name: Install the command that switches and checks the nodes
  ansible.builtin.include_role:
    name: gpufleet.cluster.command
  when: slurm_power_saving | bool

- name: Install or remove the suspend and resume programs, and the check of a node that wakes
  gpufleet.cluster.slurm_power:
    controller_files:
      /etc/slurm/suspend: "{{ lookup('file', 'switch') }}\n"
      /etc/slurm/resume: "{{ lookup('file', 'switch') }}\n"
      /etc/slurm/resume-failed: "{{ lookup('file', 'switch') }}\n"
    node_files:
      /etc/systemd/system/slurmd.service.d/gpufleet-gate.conf: "{{ lookup('template', 'gate.conf.j2') }}"
    saving: "{{ slurm_power_saving | bool }}"
