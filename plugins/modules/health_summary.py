DOCUMENTATION = """
module: health_summary
short_description: (Internal) Show one table of the hosts' health
description: Contacts no host. Run it once.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  registered: {type: str, required: true, description: The name under which health_check was registered.}
  asleep: {type: list, elements: str, default: [], description: The nodes that power saving has switched off.}
  json_file: {type: str, default: "", description: A file on the admin's machine to write the results to.}
"""
