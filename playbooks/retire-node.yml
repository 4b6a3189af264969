---
# Remove nodes from the cluster permanently, without ending a job. See docs/nodes.md.
# Remove them from the inventory first, then:
#   ansible-playbook playbooks/retire-node.yml -e retire_nodes=a055
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml
  vars:
    _spelt_prefixes: [gpufleet, retire]

# The lock also covers the wait for jobs. Otherwise this run could undo what another run changed during the wait.
- name: Lock the cluster against other runs
  ansible.builtin.import_playbook: lock.yml

- name: Check that the nodes can be retired safely
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Plan the retirement
      ansible.builtin.import_role:
        name: gpufleet.cluster.retire
        tasks_from: plan

- name: Check the inventory
  ansible.builtin.import_playbook: check-inventory.yml
  when: retire_plan.has.slurm | default(false)

- name: Take the nodes out of service
  hosts: all
  gather_facts: false
  become: true
  roles:
    - gpufleet.cluster.retire

# --check does not wait for the jobs, and slurm.yml would refuse to end them.
- name: Remove the nodes from Slurm
  ansible.builtin.import_playbook: slurm.yml
  when: retire_plan.has.slurm | default(false) and retire_drain.is_empty

- name: Remove the nodes from everything else
  hosts: ~(slurm_controller|login|compute|monitoring)$
  gather_facts: false
  become: true
  tasks:
    - name: Stop the nodes' daemons, and remove the nodes from gpufleet's files
      ansible.builtin.import_role:
        name: gpufleet.cluster.retire
        tasks_from: forget
      when: retire_drain.is_empty

    - name: Check that Slurm no longer has the nodes # noqa: run-once[task]
      gpufleet.cluster.retire_step:
        step: confirm
        nodes: "{{ retire_plan.nodes }}"
      delegate_to: "{{ groups.slurm_controller[0] }}"
      run_once: true
