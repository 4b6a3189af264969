DOCUMENTATION = """
module: render
short_description: (Internal) Write a program's configuration into a folder on the admin's machine
description: Contacts no host. Run it for the host that runs the program.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  program: {type: str, required: true, choices: [slurm, prometheus], description: Whose files to write.}
  folder: {type: str, required: true, description: The files go into a subfolder with the program's name.}
  family: {type: str, default: Debian, choices: [Debian, RedHat], description: As render_family.}
"""
