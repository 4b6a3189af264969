DOCUMENTATION = """
module: check_inventory_files
short_description: (Internal) Refuse an inventory that Ansible has read wrongly or only in part
description: Contacts no host. Run it once.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  prefixes:
    type: list
    elements: str
    default: []
    description: Also check the spelling of variables that begin with these.
"""
