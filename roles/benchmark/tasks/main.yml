---
- name: Prepare the nodes
  ansible.builtin.import_tasks: node.yml
  when: "'compute' in group_names"

- name: Prepare the controller
  ansible.builtin.include_tasks: controller.yml
  when: "'slurm_controller' in group_names"
