---
# Take nodes out of the cluster for good, without ending a job. See docs/nodes.md.
# Take them out of the inventory first, then:
#   ansible-playbook playbooks/retire-node.yml -e retire_nodes=a055
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml
  vars:
    _spelt_prefixes: [gpufleet, retire]

# Also during the wait, after which this run would undo what another had changed meanwhile.
- name: Refuse to run beside another run
  ansible.builtin.import_playbook: lock.yml

- name: Refuse an order that would do harm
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
- name: Take the nodes out of Slurm
  ansible.builtin.import_playbook: slurm.yml
  when: retire_plan.has.slurm | default(false) and retire_drain.is_empty

- name: Take the nodes out of everything else
  hosts: ~(slurm_controller|login|compute|monitoring)$
  gather_facts: false
  become: true
  tasks:
    - name: Forget the nodes
      ansible.builtin.import_role:
        name: gpufleet.cluster.retire
        tasks_from: forget
      when: retire_drain.is_empty

    - name: See that Slurm no longer has them # noqa: run-once[task]
      gpufleet.cluster.retire_step:
        step: confirm
        nodes: "{{ retire_plan.nodes }}"
      delegate_to: "{{ groups.slurm_controller[0] }}"
      run_once: true
