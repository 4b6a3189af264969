---
DOCUMENTATION:
  name: bundle
  short_description: (Internal) Pack the gpufleet command for the cluster
  description: Returns the path of the packed file on the admin's machine. Fails if a rule file has a mistake.
  extends_documentation_fragment: gpufleet.cluster.internal
  options:
    _terms: {type: list, elements: str, choices: [checksum], description: Return the SHA-256 of the file instead.}
