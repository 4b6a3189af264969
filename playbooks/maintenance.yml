---
# Work on the compute nodes a few at a time, without harming a job. See docs/maintenance.md.
#   ansible-playbook playbooks/maintenance.yml -e maintenance_name=new-kernel -e maintenance_reboot=true
- name: Check the inventory
  ansible.builtin.import_playbook: check-inventory.yml
  vars:
    _needed_group: compute

# Under one name, a second run would take the drains for its own, and work on nodes that the first has put back.
- name: Refuse to run beside the same roll
  ansible.builtin.import_playbook: lock.yml
  vars:
    _lock_name: maintenance {{ maintenance_name | default('') }}

- name: Compare the nodes' names with Slurm's
  ansible.builtin.import_playbook: check-names.yml

- name: Maintain the nodes
  hosts: compute
  serial: "{{ maintenance_batch_size | default(1) }}"
  gather_facts: false
  become: true
  pre_tasks:
    # max_fail_percentage would overlook a node that never came back, and strand the rest of a failed node's batch.
    - name: Stop the roll after a failed or unreachable node
      ansible.builtin.meta: end_play
      when: ansible_play_hosts | length < ansible_play_hosts_all | length

    - name: Wake the batch's nodes, if they sleep # noqa: run-once[task]
      gpufleet.cluster.slurm_wake:
      delegate_to: "{{ groups.slurm_controller[0] }}"
      run_once: true
      when: slurm_power_saving | default(false) | bool
  roles:
    - gpufleet.cluster.maintenance
