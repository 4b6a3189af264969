DOCUMENTATION = """
module: check_inventory
short_description: (Internal) Report every mistake in the inventory
description: Contacts no host, and checks the whole inventory even under --limit. Run it once.
extends_documentation_fragment: gpufleet.cluster.internal
"""
