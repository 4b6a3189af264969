DOCUMENTATION = """
module: acceptance_settings
short_description: (Internal) Write the acceptance test's settings on the controller
description: Reads the variables of the role benchmark, which need not be in the play.
extends_documentation_fragment: gpufleet.cluster.internal
"""
