---
modulefiles_library_dir: /usr/local
gpufleet_modulefiles_dir: /usr/local/modulefiles # noqa: var-naming[no-role-prefix]
modulefiles_versions: {}
modulefiles_defaults: {}
modulefiles_install: []
modulefiles_catalogue: ""
modulefiles_tool: ""
modulefiles_set_moduleshome: false
modulefiles_prune: false
modulefiles_reverify: false
