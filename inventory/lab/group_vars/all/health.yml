---
# A container sees the kernel log, the devices and the clock of the machine that runs the lab.
# So GPU nodes are checked against their simulated ones, and the other nodes have none.
health_sysfs: /run/simulated/sys
health_procfs: /run/simulated/proc
health_timeout_s: 5

_lab_has_hardware: "{{ gpufleet_profile is defined }}"
health_kernel_log: "{{ '/run/simulated/kmsg' if _lab_has_hardware else '/dev/null' }}"
health_skip: "{{ [] if _lab_has_hardware else ['clock'] }}"
health_mounts: "{{ ['/home', '/run/simulated/scratch'] if _lab_has_hardware else ['/home'] }}"
health_disks: "{{ ['/run/simulated/scratch'] if _lab_has_hardware else ['/run'] }}"
health_services: "{{ ['nvidia-persistenced'] if _lab_has_hardware else [] }}"
health_site_checks: "{{ ['/opt/lab/tools/site-check'] if _lab_has_hardware else [] }}"
health_roce_mtu: 9000
health_roce_priority: 3
health_dcgm_level: 1
health_dcgm_interval_s: 0
