---
# Included, so that every other host skips one task and not all of them.
- name: Run MariaDB, with slurmdbd's database
  ansible.builtin.include_tasks: mariadb.yml

- name: Run slurmdbd
  ansible.builtin.import_tasks: slurmdbd.yml
  when: not ansible_check_mode
