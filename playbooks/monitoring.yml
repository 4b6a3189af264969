---
- name: Check that there is an inventory
  ansible.builtin.import_playbook: require-hosts.yml

- name: Export the hosts' metrics
  hosts: slurm_controller:login:compute:monitoring
  become: true
  tags: [monitoring]
  gather_facts: true
  gather_subset: ["!all", "!min", distribution, pkg_mgr]
  roles:
    - gpufleet.cluster.node_exporter
    - role: gpufleet.cluster.prometheus
      when: "'monitoring' in group_names"
