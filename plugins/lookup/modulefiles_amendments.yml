---
DOCUMENTATION:
  name: modulefiles_amendments
  short_description: (Internal) List the changes to modulefiles that wait for all hosts' reports
  description: Each item has the C(hosts) and C(outcomes) for the task modulefiles_amend, and C(modules) as a label.
  extends_documentation_fragment: gpufleet.cluster.internal
