---
argument_specs:
  main:
    short_description: Install the job scripts of benchmark/jobs/, for users to submit or copy
    options:
      job_scripts_dir:
        description: The folder for the job scripts, on the login nodes and the controller.
        type: str
        default: /usr/local/share/gpufleet/jobs
