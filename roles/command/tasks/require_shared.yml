---
# For the standby. It needs _shared_setting, _shared_folder and _shared_folder_of_primary.
- name: Write a file into the folder on the standby
  gpufleet.cluster.standby_step:
    step: write_probe
    folder: "{{ _shared_folder }}"
  timeout: 120 # a shared file system may hang
  register: command_probe

- name: Look for that file on the first controller
  gpufleet.cluster.standby_step:
    step: find_probe
    folder: "{{ _shared_folder_of_primary }}"
    probe: "{{ command_probe.probe }}"
  timeout: 120
  delegate_to: "{{ groups.slurm_controller[0] | default(inventory_hostname) }}"
  register: command_probe_search

- name: Refuse a folder that the two controllers do not share
  gpufleet.cluster.standby_step:
    step: remove_probe
    folder: "{{ _shared_folder }}"
    setting: "{{ _shared_setting }}"
    probe: "{{ command_probe.probe }}"
    found: "{{ command_probe_search.found }}"
  any_errors_fatal: true
