---
# Included, so that every other host skips one task and not all of them.
- name: Set up the backups
  ansible.builtin.include_tasks: set_up.yml
