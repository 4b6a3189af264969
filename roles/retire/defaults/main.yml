---
retire_nodes: ""
retire_wait_minutes: 1440
