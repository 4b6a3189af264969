DOCUMENTATION = """
module: repair_bmcs
short_description: (Internal) Check and store the BMCs that a repair may use
description: Compares each with the system UUID that its node has registered in health_service_uuid_file. The passwords
  are never returned. Delegate it to the controller.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  repair: {type: bool, required: true, description: False removes the file.}
"""
