---
# Check every compute node all the time, and drain those that fail. See docs/draining.md.
# It needs only munge and Slurm, ours or the site's own, and changes neither.
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml

- name: Run the health service
  hosts: slurm_controller:compute:login
  gather_facts: false
  become: true
  tags: [health-service]
  roles:
    - gpufleet.cluster.command
    - gpufleet.cluster.health
    - gpufleet.cluster.health_service
