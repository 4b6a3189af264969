---
# meta/argument_specs.yml describes them.
job_scripts_dir: /usr/local/share/gpufleet/jobs
