---
# Two runs at once would leave some hosts with the files of one, and some with those of the other.
# The lock lasts until ansible-playbook ends. A playbook that may run at the same time as others sets its own _lock_name.
- name: Lock the cluster against other runs
  hosts: all
  gather_facts: false
  become: true
  tags: [always]
  vars:
    _lock_hosts: "{{ groups.slurm_controller | default([]) + groups.monitoring | default([]) }}"
  tasks:
    - name: Take the lock # noqa: run-once[task]
      gpufleet.cluster.run_lock:
        name: "{{ _lock_name | default('cluster') }}"
      delegate_to: "{{ _lock_hosts | first | default(inventory_hostname) }}"
      run_once: true
      when: _lock_hosts | length > 0
