---
# Only the first task runs for each host. Even a skipped one would cost one process for each host.
- name: Update the modulefiles
  block:
    - name: Find, verify and publish the libraries
      gpufleet.cluster.modulefiles_publish:

  always:
    - name: Remove modules and change default versions, now that all hosts have reported # noqa: run-once[task]
      gpufleet.cluster.modulefiles_amend:
        hosts: "{{ item.hosts }}"
        outcomes: "{{ item.outcomes }}"
      loop: "{{ query('gpufleet.cluster.modulefiles_amendments') }}"
      loop_control:
        label: "{{ item.modules }}"
      delegate_to: "{{ item.hosts[0] }}"
      run_once: true

    - name: Summarise the modules # noqa: run-once[task]
      gpufleet.cluster.modulefiles_summary:
      run_once: true
