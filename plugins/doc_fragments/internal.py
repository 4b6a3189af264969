class ModuleDocFragment:
    DOCUMENTATION = """
options: {}
notes:
  - This plugin is internal. gpufleet's own roles and playbooks use it, and any release can change or remove it.
"""
