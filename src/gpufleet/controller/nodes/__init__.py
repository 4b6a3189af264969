"""What gpufleet-controller knows about each node, and what it decides. No clock, file or command is used here.

Start with phases.py. state.py takes in reports and requests, observe.py takes in what Slurm shows,
and policy.py decides what to change in Slurm. For a repair, ladder.py chooses the next step, attempts.py follows it to
its end, and acceptance.py takes in the load test's result.
"""
