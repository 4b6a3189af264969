---
- name: Install the command that runs the campaigns
  ansible.builtin.import_role:
    name: gpufleet.cluster.command

- name: Write the benchmark's settings
  gpufleet.cluster.benchmark_settings:
  register: benchmark_installed

- name: Write the acceptance test's settings
  gpufleet.cluster.acceptance_settings:

- name: Write the schedule's systemd service and timer
  ansible.builtin.template:
    src: "{{ item }}.j2"
    dest: /etc/systemd/system/{{ item }}
    mode: "0644"
  loop: [gpufleet-benchmark.service, gpufleet-benchmark.timer]
  register: benchmark_units
  when: benchmark_schedule != "" and inventory_hostname in groups.slurm_controller[:1]

- name: Turn the schedule on or off
  ansible.builtin.systemd_service:
    name: gpufleet-benchmark.timer
    enabled: "{{ benchmark_schedule != '' }}"
    state: "{{ 'started' if benchmark_schedule else 'stopped' }}"
    daemon_reload: "{{ benchmark_units is changed }}"
  when: benchmark_installed.has_timer or (benchmark_units is changed and not ansible_check_mode)
