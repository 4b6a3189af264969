---
_slurm_parts:
  client: true
  controller: "{{ 'slurm_controller' in group_names }}"
  database: "{{ 'slurm_controller' in group_names and slurm_accounting | bool }}"
  node: "{{ 'compute' in group_names }}"
