---
DOCUMENTATION:
  name: as_typed
  short_description: (Internal) Give a value as the admin typed it
  description: YAML reads 9.10 as 9.1 and 0100 as 64. This filter finds the original text, where the setting needs it.
  extends_documentation_fragment: gpufleet.cluster.internal
  options:
    _input: {type: raw, required: true, description: The value.}
    place: {type: list, elements: str, required: true, description: The variable and the keys that lead to the value.}
