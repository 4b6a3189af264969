---
- name: Write nodes.json, the list of compute nodes for gpufleet-controller
  ansible.builtin.copy:
    content: "{{ lookup('gpufleet.cluster.roster') }}"
    dest: /etc/gpufleet/nodes.json
    owner: root
    group: root
    mode: "0644"
  when: "'slurm_controller' in group_names"
