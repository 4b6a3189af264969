---
- name: Refuse a folder that cannot hold the cluster's state
  gpufleet.cluster.state_folders:
    root: "{{ gpufleet_state_root }}"
    service: "{{ health_service_state_dir | default('') }}"
    metrics: "{{ health_service_metrics_dir | default('') }}"
    has_standby: "{{ groups.slurm_controller | length > 1 }}"
  check_mode: true
  diff: false
  changed_when: false
  timeout: 120 # a shared file system may hang
  any_errors_fatal: true
  when: inventory_hostname in groups.get('slurm_controller', [])[:1]

- name: Check that the standby shares that folder
  ansible.builtin.include_tasks: require_shared.yml
  vars:
    _shared_setting: gpufleet_state_root
    _shared_folder: "{{ gpufleet_state_root }}"
    _shared_folder_of_primary: >-
      {{ lookup('gpufleet.cluster.play_hostvars', groups.slurm_controller[0]).gpufleet_state_root
      | default(gpufleet_state_root) }}
  when: inventory_hostname in groups.get('slurm_controller', [])[1:]
