---
- name: Drain the nodes and wait for their jobs # noqa: run-once[task]
  gpufleet.cluster.retire_step:
    step: take_out
    nodes: "{{ retire_plan.nodes }}"
    wait_minutes: "{{ retire_wait_minutes }}"
  delegate_to: "{{ groups.slurm_controller[0] }}"
  run_once: true
  register: retire_drain

# While Slurm still has them in maintenance, so that no alert reports them as down.
- name: Stop monitoring the nodes
  when: "'monitoring' in group_names and retire_drain.is_empty"
  block:
    - name: Check whether gpufleet manages Prometheus
      ansible.builtin.stat:
        path: /etc/prometheus/rules/gpufleet.yml
      register: retire_rules

    - name: Write Prometheus's targets
      gpufleet.cluster.monitoring_service:
        name: prometheus
      when: retire_rules.stat.exists
