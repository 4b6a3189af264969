---
argument_specs:
  main:
    short_description: Tell the health service which nodes the inventory has, so that it forgets those that have left
    options: {}
