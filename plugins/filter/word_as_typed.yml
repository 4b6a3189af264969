---
DOCUMENTATION:
  name: word_as_typed
  short_description: (Internal) Give a number inside a longer text as the admin typed it
  description: With it, a version 9.10 stays 9.10 inside a path.
  extends_documentation_fragment: gpufleet.cluster.internal
  options:
    _input: {type: raw, required: true, description: The value.}
