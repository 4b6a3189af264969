DOCUMENTATION = """
module: hardware_figures
short_description: (Internal) Measure a host's CPUs, memory, GPUs and ports
description: Never fails. Returns C(figures), or else a C(msg) with the cause.
extends_documentation_fragment: gpufleet.cluster.internal
"""
