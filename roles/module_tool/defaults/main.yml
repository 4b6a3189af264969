---
gpufleet_modulefiles_dir: /usr/local/modulefiles # noqa: var-naming[no-role-prefix]
