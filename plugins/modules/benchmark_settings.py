DOCUMENTATION = """
module: benchmark_settings
short_description: (Internal) Write the benchmark's settings on the controller
description: Reads the variables of the role benchmark. Returns C(has_timer).
extends_documentation_fragment: gpufleet.cluster.internal
"""
