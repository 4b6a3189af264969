---
- name: Run MariaDB, with slurmdbd's database
  ansible.builtin.import_tasks: mariadb.yml

- name: Run slurmdbd
  ansible.builtin.import_tasks: slurmdbd.yml
  when: not ansible_check_mode
