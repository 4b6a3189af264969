FUNCTION = "gpufleet.slurm.accounting.slurmdbd.configure"

DOCUMENTATION = """
module: slurm_database
short_description: (Internal) Create slurmdbd's database and write slurmdbd.conf
description: Returns slurmdbd's C(port). The password is never returned.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  database: {type: str, required: true, description: The database's name.}
  user: {type: str, required: true, description: The MariaDB user.}
  password: {type: str, default: "", description: That user's password. Empty keeps the present one or makes one.}
  adopt: {type: bool, required: true, description: Take over a file or a database that gpufleet did not create.}
  defaults: {type: dict, required: true, description: gpufleet's keys of slurmdbd.conf.}
  slurm_conf: {type: dict, required: true, description: The keys of slurm.conf that slurmdbd.conf must agree with.}
  settings: {type: dict, default: {}, description: The site's keys of slurmdbd.conf.}
"""
