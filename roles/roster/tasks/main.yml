---
- name: Write nodes.json, the list of compute nodes for gpufleet-controller
  gpufleet.cluster.files:
    files:
      - path: /etc/gpufleet/nodes.json
        content: "{{ lookup('gpufleet.cluster.roster') }}"
  when: "'slurm_controller' in group_names"
