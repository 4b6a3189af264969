---
argument_specs:
  main:
    short_description: Drain nodes that have left the inventory, and wait for their jobs
    description: It is a step of playbooks/retire-node.yml. See docs/nodes.md.
    options:
      retire_nodes:
        description: The nodes to retire, such as a055 or a[017,031]. Set it with -e.
        type: raw
        default: ""
      retire_wait_minutes:
        description: How long to wait for their jobs. No job is ever cancelled.
        type: float
        default: 1440
