---
DOCUMENTATION:
  name: playbook
  short_description: Find one of gpufleet's playbooks
  description: Returns its path in the installed wheel or in the clone. The playbooks from C(gpufleet init) use it.
  options:
    _terms: {type: list, elements: str, required: true, description: "The name without .yml, like health-check."}
EXAMPLES: |
  - name: Check every host
    ansible.builtin.import_playbook: "{{ lookup('gpufleet.cluster.playbook', 'health-check') }}"
RETURN:
  _raw: {type: list, elements: path, description: The path of each playbook.}
