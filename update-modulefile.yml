---
- name: Publish the libraries' modulefiles
  ansible.builtin.import_playbook: playbooks/update-modulefile.yml
