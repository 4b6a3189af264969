---
- name: Install the command, unless another role of this run has done so
  ansible.builtin.include_tasks: install.yml
  when: command_files is not defined

- name: Set the folders for the cluster's state
  ansible.builtin.include_tasks: folders.yml
  when: "'slurm_controller' in group_names"
