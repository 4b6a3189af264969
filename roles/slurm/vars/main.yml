---
_slurm_parts:
  client: true
  controller: "{{ 'slurm_controller' in group_names }}"
  database: "{{ inventory_hostname in groups.slurm_controller[:1] and slurm_accounting | bool }}"
  node: "{{ 'compute' in group_names }}"
