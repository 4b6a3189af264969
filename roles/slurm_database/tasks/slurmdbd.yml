---
- name: Run slurmdbd
  ansible.builtin.systemd_service:
    name: slurmdbd
    state: started
    enabled: true

- name: Wait for slurmdbd
  ansible.builtin.wait_for:
    port: "{{ slurm_database_conf.port }}"
    timeout: 120
    msg: "slurmdbd does not answer. See: journalctl -u slurmdbd"
