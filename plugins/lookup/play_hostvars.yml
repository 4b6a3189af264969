---
DOCUMENTATION:
  name: play_hostvars
  short_description: (Internal) Give another host's variables, with those of the play
  description: Like C(hostvars[HOST]). If the host is in the play, the variables of the play, role and task count too.
  extends_documentation_fragment: gpufleet.cluster.internal
  options:
    _terms: {type: list, elements: str, required: true, description: The host's name in the inventory.}
