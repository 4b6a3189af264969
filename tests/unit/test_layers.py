import ast
from collections import defaultdict
from graphlib import TopologicalSorter


def imported(source):
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_no_two_packages_depend_on_each_other(repository):
    root, uses = repository / "src/gpufleet", defaultdict(set)
    for source in root.rglob("*.py"):
        user = source.relative_to(root).with_suffix("").parts[0]
        uses[user] |= {name.split(".")[1] for name in imported(source) if name.startswith("gpufleet.")} - {user}
    order = list(TopologicalSorter(uses).static_order())  # names the circle, if there is one
    assert order.index("slurm") < order.index("control") < order.index("cli")
