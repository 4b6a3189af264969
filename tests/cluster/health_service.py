"""Turn draining on in the lab during a test module. The lab's inventory only observes, as a new site's does."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

SETTINGS = "/etc/gpufleet/service.json"

_OVERRIDE = f"""
cp --no-clobber {SETTINGS} {SETTINGS}.kept
python3 -c 'import json, sys; print(json.dumps(dict(json.load(sys.stdin), **json.loads(sys.argv[1]))))' %s \
    < {SETTINGS}.kept > {SETTINGS}
"""
_RESTORE = f"! test -e {SETTINGS}.kept || mv {SETTINGS}.kept {SETTINGS}"
_RESET = """
systemctl stop gpufleet-controller
sinfo --noheader --Node --format '%N %E' | while read -r name reason; do
    case $reason in gpufleet:*) scontrol update NodeName=$name State=RESUME;; esac
done
rm -f /var/lib/gpufleet/controller/* /run/gpufleet-controller/*
systemctl start gpufleet-controller
for attempt in $(seq 50); do gpufleet status --json | grep -q '"problem": null' && exit; sleep 0.2; done
exit 1
"""
_AWAIT_REPORTS = """
for attempt in $(seq 100); do
    status=$(gpufleet status --json)
    echo "$status" | grep -q '"reported_at": [0-9]' && ! echo "$status" | grep -q '"reported_at": null' && exit
    sleep 0.2
done
gpufleet status >&2
exit 1
"""


def override(host, **settings):
    host.check_output(_OVERRIDE, json.dumps(settings))


def restart_agents(node, names, **settings):
    """With these settings in place of the inventory's."""

    def restart(name):
        override(node(name), **settings) if settings else node(name).check_output(_RESTORE)
        node(name).check_output("systemctl restart gpufleet-agent")

    with ThreadPoolExecutor() as pool:
        list(pool.map(restart, names))


@contextmanager
def draining(node, quick=(), **settings):
    """The `quick` nodes run their checks every second. Afterwards our drains are resumed and forgotten."""
    controller = node("ctl")
    computes = set(controller.check_output("sinfo --noheader --Node --format %N").split())
    try:
        override(controller, drain=True, **settings)
        controller.check_output(_RESET)
        for_agents = {"drain": True, "repair": True} if settings.get("repair") else {}
        restart_agents(node, quick, interval_s=1, **for_agents)
        restart_agents(node, computes - set(quick), **for_agents)  # so that they report now
        yield
    finally:
        controller.check_output(_RESTORE)
        controller.check_output(_RESET)
        restart_agents(node, computes)
        controller.check_output(_AWAIT_REPORTS)
