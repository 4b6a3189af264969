---
- name: Restart chrony
  ansible.builtin.systemd_service:
    name: "{{ _base_chrony[ansible_facts.os_family].service }}"
    state: restarted
  when: not ansible_check_mode
