---
- name: Find the host's module tool
  gpufleet.cluster.module_tool:
    name: "{{ module_tool_name | default('') }}"
    host: "{{ inventory_hostname }}"
    profile: "{{ _module_tool_profile }}"
    bash_env: "{{ _module_tool_bash_env }}"
  register: module_tool_found
