DOCUMENTATION = """
module: host_step
short_description: (Internal) Run one of gpufleet's functions on a host
description: This action runs each task that meta/runtime.yml sends to it, and is no task by itself. The task's file in
  plugins/modules/ names the function in FUNCTION. The function gets the task's arguments and C(check) in one mapping,
  and returns a mapping with a list of C(changes).
extends_documentation_fragment: gpufleet.cluster.internal
"""
