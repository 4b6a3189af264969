---
# health-defaults.json has the shared mounts and the services that site.yml has set up.
- name: Write the checks' settings, and create the folder for their state
  gpufleet.cluster.files:
    folders:
      - path: /etc/gpufleet
      - path: "{{ health_state_dir }}"
    files: "{{ [_health_settings] + ([_health_defaults] if _after_base_and_slurm | default(false) else []) }}"
  vars:
    _health_settings:
      path: /etc/gpufleet/health.json
      content: "{{ lookup('gpufleet.cluster.health_settings') }}"
    _health_defaults:
      path: /etc/gpufleet/health-defaults.json
      content: "{{ lookup('gpufleet.cluster.health_settings', 'defaults') }}"
