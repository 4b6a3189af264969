---
argument_specs:
  main:
    short_description: Install the job scripts of benchmark/jobs/, for users to submit or copy
    options:
      job_scripts_dir:
        description: Where users find them.
        type: str
        default: /usr/local/share/gpufleet/jobs
