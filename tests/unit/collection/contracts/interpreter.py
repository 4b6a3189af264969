"""Stands in for a host's Python. It answers with its first argument, its environment and the request that it got."""

import json
import os
import sys

request = json.loads(sys.stdin.buffer.read()[int(sys.argv[-1]) :])
environment = [os.environ.get(name) for name in ("FROM_PLAY", "FROM_BLOCK", "LEVEL", "BECAME")]
seen = {"python": sys.argv[1], "environment": environment, "request": request}
result = {} if "names" in request else {**json.loads(os.environ.get("ANSWER", "{}")), **seen}  # hosts_lines gets {}
print("gpufleet-answer:" + json.dumps({"result": result}))
