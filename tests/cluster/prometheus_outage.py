"""Runs on a node: restart and kill a Prometheus of its own under a firing alert, and print each step's notifications.

The times are short: Alertmanager drops an alert 12 s after Prometheus last sent it, and the alert waits for 15 s.
"""

import http.server
import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

PROMETHEUS, ALERTMANAGER, EXPORTER_PORT = "127.0.0.1:19190", "127.0.0.1:19193", 19194
FILES = {
    "password": "none",
    "rules.yml": {"groups": [{"name": "test", "rules": [{"alert": "Fault", "expr": "fault == 1", "for": "15s"}]}]},
    "prometheus.yml": {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [ALERTMANAGER]}]}]},
        "scrape_configs": [{"job_name": "test", "static_configs": [{"targets": [f"127.0.0.1:{EXPORTER_PORT}"]}]}],
    },
    "alertmanager.yml": {
        "route": {"receiver": "test", "group_by": ["alertname"], "group_wait": "1s", "group_interval": "1s"},
        "receivers": [{"name": "test", "webhook_configs": [{"url": f"http://127.0.0.1:{EXPORTER_PORT}/"}]}],
    },
}
received, is_repaired = [], threading.Event()


class ExporterAndReceiver(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(b"fault 0\n" if is_repaired.is_set() else b"fault 1\n")

    def do_POST(self):
        post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        received.extend(f"{alert['status']} {alert['labels']['alertname']}" for alert in post["alerts"])
        self.answer(b"")

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def notifications(seconds, ends_early=False):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not (ends_early and received):
        time.sleep(0.1)
    return [received.pop(0) for _ in list(received)]


def main(processes, keeper_source, *flags):
    def start(*argv):
        process = processes.enter_context(subprocess.Popen(argv, stderr=subprocess.DEVNULL))
        processes.callback(process.kill)
        return process

    def start_prometheus():
        own = ["--config.file=prometheus.yml", "--storage.tsdb.path=samples", "--rules.alert.resend-delay=3s"]
        return start("prometheus", f"--web.listen-address={PROMETHEUS}", *own, *flags)

    for name, document in FILES.items():
        Path(name).write_text(json.dumps(document))
    server = http.server.ThreadingHTTPServer(("127.0.0.1", EXPORTER_PORT), ExporterAndReceiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    own = ["--config.file=alertmanager.yml", "--storage.path=alerts", "--cluster.listen-address="]
    start("prometheus-alertmanager", f"--web.listen-address={ALERTMANAGER}", *own)
    prometheus, steps = start_prometheus(), {}
    steps["fault"] = notifications(60, ends_early=True)

    prometheus.terminate()  # the keeper would not notice so short a stop, so it does not run yet
    prometheus.wait()
    prometheus = start_prometheus()
    steps["restart"] = notifications(20)

    servers = ["--prometheus", PROMETHEUS, "password", "--alertmanager", ALERTMANAGER, "password"]
    start(sys.executable, "-IS", "-c", keeper_source, *servers, "--alert-after=3", "--runbook-url=book", "--pause=0.5")
    prometheus.kill()
    steps["death"] = notifications(20)
    start_prometheus()
    steps["return"] = notifications(12)
    is_repaired.set()
    steps["repair"] = notifications(30, ends_early=True)
    print(json.dumps(steps))


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack, *sys.argv[1:])
