DOCUMENTATION = """
module: modulefiles_publish
short_description: (Internal) Find a host's libraries, and verify and write their modulefiles
description: Reads the variables of the role modulefiles, and takes the libraries from --tags.
extends_documentation_fragment: gpufleet.cluster.internal
"""
