DOCUMENTATION = """
module: draft_profiles
short_description: (Internal) Draft hardware profiles from the hosts' measured hardware
description: Contacts no host. Run it once.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  registered: {type: str, required: true, description: The name under which hardware_figures was registered.}
  groups: {type: raw, default: [], description: "The groups to draft a profile for, as a list or as text."}
  file: {type: str, default: "", description: A file on the admin's machine to write the draft to.}
"""
