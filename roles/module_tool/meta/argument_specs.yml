---
argument_specs:
  main:
    short_description: Install a module tool, and make `module load` work in login shells and batch jobs
    options:
      module_tool_name:
        description: The tool to install. A host that already has the other one is refused, not converted.
        type: str
        choices: [environment-modules, lmod]
        default: environment-modules
      gpufleet_modulefiles_dir:
        description: The folder of modulefiles, which is put on every user's MODULEPATH.
        type: str
        default: /usr/local/modulefiles
