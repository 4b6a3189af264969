---
argument_specs:
  main:
    short_description: Install the gpufleet command as one file, /usr/local/bin/gpufleet
    options:
      gpufleet_state_root:
        description: The folder on the controller for the cluster's state. A change moves the state. See docs/maintenance.md.
        type: path
        default: /var/lib/gpufleet
