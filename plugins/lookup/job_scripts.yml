---
DOCUMENTATION:
  name: job_scripts
  short_description: (Internal) List the paths of the job scripts for users
  description: A script in the site's benchmark/jobs/ replaces the shipped script with the same name.
  extends_documentation_fragment: gpufleet.cluster.internal
