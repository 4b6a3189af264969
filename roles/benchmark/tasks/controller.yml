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
  gpufleet.cluster.files:
    files:
      - path: /etc/systemd/system/gpufleet-benchmark.service
        content: "{{ lookup('template', 'gpufleet-benchmark.service.j2') }}"
      - path: /etc/systemd/system/gpufleet-benchmark.timer
        content: "{{ lookup('template', 'gpufleet-benchmark.timer.j2') }}"
  register: benchmark_units
  when: benchmark_schedule != "" and inventory_hostname in groups.slurm_controller[:1]

- name: Turn the schedule on or off
  gpufleet.cluster.service:
    name: gpufleet-benchmark.timer
    run: "{{ benchmark_schedule != '' }}"
  when: benchmark_installed.has_timer or (benchmark_units is changed and not ansible_check_mode)
