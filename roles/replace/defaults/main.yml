---
replace_nodes: ""
replace_fingerprints: []
replace_recovery_minutes: 5
