---
- name: Create the folders for the checks' settings and state
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    owner: root
    group: root
    mode: "0755"
  loop: [/etc/gpufleet, "{{ health_state_dir }}"]

- name: Write health.json
  ansible.builtin.copy:
    content: "{{ lookup('gpufleet.cluster.health_settings') }}"
    dest: /etc/gpufleet/health.json
    owner: root
    group: root
    mode: "0644"

- name: Write health-defaults.json, with the shared mounts and the services that site.yml has set up
  ansible.builtin.copy:
    content: "{{ lookup('gpufleet.cluster.health_settings', 'defaults') }}"
    dest: /etc/gpufleet/health-defaults.json
    owner: root
    group: root
    mode: "0644"
  when: _after_base_and_slurm | default(false)
