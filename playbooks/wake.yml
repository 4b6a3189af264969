---
# Wake the nodes that power saving has switched off, and wait for them. The playbooks that change nodes start with it.
# Those that can turn power saving off set _even_if_turned_off, since nodes then still sleep.
- name: Wake the sleeping nodes
  hosts: all
  gather_facts: false
  become: true
  tags: [always, wake]
  tasks:
    - name: Ask Slurm to switch the nodes on, and wait for them # noqa: run-once[task]
      gpufleet.cluster.slurm_wake:
      delegate_to: "{{ groups.slurm_controller[0] | default(inventory_hostname) }}"
      run_once: true
      when: slurm_power_saving | default(false) | bool or _even_if_turned_off is defined
