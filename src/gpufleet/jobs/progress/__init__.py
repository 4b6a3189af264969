"""Watch running jobs for hangs and stragglers. docs/hangs.md has the rules.

On a node, `output`, `processes` and `nccl_socket` look at a job, and the agent sends `messages`. On the controller,
`board` holds a `run` for each job, which `hangs` and `stragglers` judge.
"""
