---
# Turn a bare host into the controller that was lost, from the newest backup. See docs/rebuild.md.
#   ansible-playbook playbooks/rebuild-controller.yml [-e restore_from=20260102T033000Z]
- name: Check the inventory
  ansible.builtin.import_playbook: check-inventory.yml
  vars:
    _needed_group: slurm_controller

- name: Lock the cluster against other runs
  ansible.builtin.import_playbook: lock.yml

- name: Check the hosts before any change
  ansible.builtin.import_playbook: check-hosts.yml
  vars:
    _parts: [base, health-service, benchmark, monitoring]

- name: Find the backup, and refuse an unsafe rebuild
  hosts: ~(slurm_controller|compute|login)$
  gather_facts: false
  become: true
  vars:
    _with_base: true
    _rebuilds: true
  tasks:
    - name: Plan Slurm's change
      ansible.builtin.import_role:
        name: gpufleet.cluster.slurm
        tasks_from: plan

    - name: Plan the rebuild
      ansible.builtin.import_role:
        name: gpufleet.cluster.restore
        tasks_from: plan_rebuild

- name: Prepare the hosts
  ansible.builtin.import_playbook: base.yml
  vars:
    _hosts_are_checked: true
  when: not ansible_check_mode

- name: Install Slurm, and load the backup before its daemons start
  hosts: ~(slurm_controller|compute|login)$
  gather_facts: false
  become: true
  vars:
    _rebuilds: true
  tasks:
    - name: Load the backup
      ansible.builtin.include_role:
        name: gpufleet.cluster.restore
        tasks_from: rebuild
      when: not ansible_check_mode

    - name: Try the nodes again that were asleep, since Slurm can now wake them
      ansible.builtin.meta: clear_host_errors

- name: Install all the rest
  ansible.builtin.import_playbook: site.yml
  when: not ansible_check_mode

- name: End the rebuild
  hosts: slurm_controller[0]
  gather_facts: false
  become: true
  tasks:
    - name: Forget the rebuild's progress
      gpufleet.cluster.rebuild_step:
        step: finish
      when: not ansible_check_mode
