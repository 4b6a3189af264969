---
# Only after the new command is installed: an older one would not know that the state has moved.
- name: Write the standby's folders.json, and stop its service if a folder has changed
  gpufleet.cluster.standby_step:
    step: follow_folders
    root: "{{ gpufleet_state_root }}"
    metrics: "{{ health_service_metrics_dir | default('') }}"
  register: command_standby
  when: inventory_hostname in groups.get('slurm_controller', [])[1:]

- name: Write folders.json, and move the cluster's state if a folder has changed
  gpufleet.cluster.state_folders:
    root: "{{ gpufleet_state_root }}"
    service: "{{ health_service_state_dir | default('') }}"
    metrics: "{{ health_service_metrics_dir | default('') }}"
  when: inventory_hostname in groups.get('slurm_controller', [])[:1]

- name: Start the standby's service again
  ansible.builtin.systemd_service:
    name: gpufleet-controller
    state: started
  when: command_standby.stopped | default([]) | length > 0
