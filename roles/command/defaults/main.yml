---
gpufleet_state_root: /var/lib/gpufleet # noqa: var-naming[no-role-prefix]
