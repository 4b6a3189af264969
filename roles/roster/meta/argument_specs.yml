---
argument_specs:
  main:
    short_description: Write the inventory's compute nodes to /etc/gpufleet/nodes.json, so that gpufleet-controller drops the others
    options: {}
