---
argument_specs:
  main:
    short_description: Drain nodes whose hardware is new, and accept their new SSH host keys
    description: It is a step of playbooks/replace-node.yml. See docs/nodes.md.
    options:
      replace_nodes:
        description: The nodes that have new or reinstalled hardware, such as a055 or a[017,031]. Set it with -e.
        type: raw
        default: ""
      replace_fingerprints:
        description: The fingerprints of the nodes' SSH host keys. A new key is accepted only if it has one of them.
        type: list
        elements: str
        default: []
      replace_recovery_minutes:
        description: How long an installed node may take to pass its check, and to register with Slurm.
        type: float
        default: 5
