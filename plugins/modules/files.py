DOCUMENTATION = """
module: files
short_description: (Internal) Create folders and write files
description: Reloads systemd after it has written a unit. No file is written unless all pass their validation.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  folders:
    type: list
    elements: dict
    default: []
    description: They are created first.
    suboptions:
      path: {type: str, required: true, description: The folder.}
      mode: {type: str, default: "0755", description: In octal.}
      group: {type: str, default: "", description: Empty for the owner's.}
  files:
    type: list
    elements: dict
    default: []
    description: Each has its content or a source.
    suboptions:
      path: {type: str, required: true, description: The file.}
      content: {type: str, description: Its text.}
      source: {type: str, description: The full path of a file on the admin's machine.}
      mode: {type: str, default: "0644", description: In octal.}
      validate: {type: list, elements: str, default: [], description: A command. The new file is its last word.}
      backup: {type: bool, default: false, description: Keep a copy of the file that is replaced.}
  copies: {type: list, elements: str, default: [], description: Files of the admin's machine for the first folder.}
  links: {type: dict, default: {}, description: The path and the target of each symbolic link.}
  owner: {type: str, default: root, description: The user and the group of them all.}
"""
