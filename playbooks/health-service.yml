---
# Check every compute node all the time, and drain those that fail. See docs/draining.md.
# It needs only munge and Slurm, ours or the site's own, and changes neither.
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml
  vars:
    _spelt_prefixes: [gpufleet, health, summary]

- name: Check the inventory's groups
  hosts: localhost,all  # --limit leaves out localhost
  gather_facts: false
  become: false
  tags: [health-service]
  tasks:
    - name: Require a controller and compute nodes
      ansible.builtin.fail:
        msg: Put the host that runs slurmctld in the group slurm_controller, with at most one standby, and the nodes to check in compute.
      when: groups.get('slurm_controller', []) | length not in [1, 2] or not groups.get('compute')
      run_once: true  # noqa: run-once[task]

- name: Lock the cluster against other runs
  ansible.builtin.import_playbook: lock.yml

- name: Wake the sleeping nodes
  ansible.builtin.import_playbook: wake.yml

- name: Check the hosts before any change
  ansible.builtin.import_playbook: check-hosts.yml
  vars:
    _parts: [health-service]

- name: Run the health service
  hosts: ~(slurm_controller|compute|login)$ # as a plain name, "login" would match only a host that is called so
  gather_facts: false
  become: true
  tags: [health-service]
  roles:
    - gpufleet.cluster.command
    - gpufleet.cluster.health
    - gpufleet.cluster.roster
    - gpufleet.cluster.health_service
    - role: gpufleet.cluster.summary
      when: inventory_hostname == groups['slurm_controller'] | first
