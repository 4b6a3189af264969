DOCUMENTATION = """
module: benchmark
short_description: (Internal) Run a benchmark campaign
description: Runs C(gpufleet benchmark), shows its progress, fetches its results, and fails on a bad verdict. Reads the
  variables of the role benchmark. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
"""
