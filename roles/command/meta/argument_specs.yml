---
argument_specs:
  main:
    short_description: Install the gpufleet command as one file, /usr/local/bin/gpufleet
    options: {}
