---
# Only the first task runs for each host. Even a skipped one would cost a process a host.
- name: Update the modulefiles
  block:
    - name: Find, verify and publish the libraries
      gpufleet.cluster.modulefiles_publish:

  always:
    - name: Prune shared folders # noqa: run-once[task]
      gpufleet.cluster.modulefiles_prune:
        module: "{{ item.module }}"
        hosts: "{{ item.hosts }}"
      loop: "{{ query('gpufleet.cluster.modulefiles_to_prune') }}"
      loop_control:
        label: "{{ item.module }}"
      delegate_to: "{{ item.hosts[0] }}"
      run_once: true

    - name: Summarise the modules # noqa: run-once[task]
      gpufleet.cluster.modulefiles_summary:
      run_once: true
