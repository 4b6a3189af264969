---
restore_from: ""
restore_overwrite: false
restore_state: false
restore_discard_jobs: false
