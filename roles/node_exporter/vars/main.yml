---
_node_exporter_other_ports: >-
  {{ prometheus_exporters | default([]) | selectattr('hosts', 'defined') | selectattr('port', 'defined')
     | selectattr('hosts', 'in', ['all', inventory_hostname] + group_names) | map(attribute='port') | list }}
_node_exporter_ports: "{{ [node_exporter_port] + _node_exporter_other_ports }}"
_node_exporter_has_names: "{{ 'slurm_controller' in group_names }}"
