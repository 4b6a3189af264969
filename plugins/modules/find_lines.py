FUNCTION = "gpufleet.base.files.find_lines"

DOCUMENTATION = """
module: find_lines
short_description: (Internal) Look for whole lines in a file
description: Returns found and the file's mode, so that the slower lineinfile or blockinfile runs only if it has work.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  path: {type: str, required: true, description: The file. It may be missing.}
  lines: {type: str, required: true, description: They must follow each other.}
"""
