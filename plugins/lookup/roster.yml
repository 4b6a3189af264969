---
DOCUMENTATION:
  name: roster
  short_description: (Internal) Make the text of the controller's /etc/gpufleet/nodes.json
  description: It lists every compute node by its name in Slurm, even under --limit.
  extends_documentation_fragment: gpufleet.cluster.internal
