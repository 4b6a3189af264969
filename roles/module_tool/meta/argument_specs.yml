---
argument_specs:
  main:
    short_description: Use the host's module tool or install one, and make `module load` work in login shells and batch jobs
    options:
      module_tool_name:
        description: >-
          The tool that hosts must have. A host whose users have the other one is refused, not converted.
          If unset, each host keeps its tool, and one that has none gets Environment Modules.
        type: str
        choices: [environment-modules, lmod]
      gpufleet_modulefiles_dir:
        description: The folder of modulefiles, which is put on every user's MODULEPATH.
        type: str
        default: /usr/local/modulefiles
