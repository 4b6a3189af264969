---
# Roles with a service listen for this too. Ansible needs one listener where there is no service.
- name: Report the new command
  ansible.builtin.debug:
    msg: /usr/local/bin/gpufleet is up to date.
    verbosity: 1
  listen: gpufleet command changed
