---
DOCUMENTATION:
  name: health_settings
  short_description: (Internal) Make the text of a host's /etc/gpufleet/health.json
  description: Reads gpufleet_profile, gpufleet_profiles and the variables of the role health.
  extends_documentation_fragment: gpufleet.cluster.internal
  options:
    _terms: {type: list, elements: str, choices: [defaults], description: Make health-defaults.json instead.}
