DOCUMENTATION = """
module: modulefiles_summary
short_description: (Internal) Show what all hosts reported about their modulefiles
description: Contacts no host. Fails if any host has a problem. Run it once.
extends_documentation_fragment: gpufleet.cluster.internal
"""
