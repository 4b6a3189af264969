FUNCTION = "gpufleet.system.packages.provide"

DOCUMENTATION = """
module: packages
short_description: (Internal) Install packages with apt or dnf
description: A package can have Debian's name or the name that it has on the host.
extends_documentation_fragment: gpufleet.cluster.internal
options:
  names: {type: list, elements: str, description: Packages to install if they are missing. None is upgraded.}
  may_remove: {type: bool, description: Let those packages replace the ones that they conflict with.}
  versions: {type: dict, description: The version to install for each package name. This can upgrade a package.}
  file: {type: str, description: A package file on the host to install. This can upgrade a package.}
  hold: {type: list, elements: str, description: Packages to keep at their version if they are installed.}
"""
