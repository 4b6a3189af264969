"""Ask the lab's Prometheus, and receive what its Alertmanager sends."""

import json
import shlex
from contextlib import contextmanager
from urllib.parse import urlencode

FETCH = """
import base64, json, sys, urllib.error, urllib.request
login = {"Authorization": "Basic " + base64.b64encode(f"gpufleet:{sys.stdin.read()}".encode()).decode()}
def fetch(url):
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(urllib.request.Request(url, headers=login)).read().decode()
    except urllib.error.HTTPError as error:
        return error.read().decode()
print(json.dumps([fetch(url) for url in sys.argv[1:]]))
"""
_RECEIVER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        with open(sys.argv[1], "ab") as log:
            log.write(self.rfile.read(int(self.headers["Content-Length"])).strip() + b"\\n")
        self.send_response(200)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 9099), Handler).serve_forever()
"""
_RECEIVED = "/run/test-receiver.log"


class Monitor:
    def __init__(self, host):
        self.host = host

    def fetch(self, *urls, password_file="/etc/prometheus/gpufleet-prometheus-password"):
        return json.loads(self.host.check_output(f"{shlex.join(['python3', '-c', FETCH, *urls])} < {password_file}"))

    def queries(self, expressions):
        urls = [f"http://127.0.0.1:9090/api/v1/query?{urlencode({'query': each})}" for each in expressions]
        answers = [json.loads(text) for text in self.fetch(*urls)]
        assert [answer for answer in answers if answer["status"] != "success"] == []
        return [answer["data"]["result"] for answer in answers]

    def series(self, expression):
        return [{**found["metric"], "value": found["value"][1]} for found in self.queries([expression])[0]]

    def notifications(self, name):
        """Those that name the node, each as its alerts about that node."""
        posts = [json.loads(line) for line in self.host.file(_RECEIVED).content_string.splitlines()]
        ours = [[alert for alert in post["alerts"] if not _is_of_an_earlier_test(alert["labels"])] for post in posts]
        about = [[alert for alert in alerts if alert["labels"].get("node") == name] for alerts in ours]
        return [alerts for alerts in about if alerts]

    def forget_notifications(self):
        self.host.check_output(f": > {_RECEIVED}")


def _is_of_an_earlier_test(labels):
    """A benchmark's verdict stays, and an alert about an exporter ends only five minutes after its removal."""
    return labels["alertname"] == "BenchmarkRegression" or labels.get("job", "").endswith("_exporter")


@contextmanager
def receiving(host):
    """Alertmanager starts afresh, or it would hand the receiver what it has saved up."""
    host.check_output(
        f"systemctl stop prometheus-alertmanager; rm -f /var/lib/prometheus/alertmanager/nflog; : > {_RECEIVED};"
        "systemd-run --quiet --collect --unit=test-receiver python3 -c %s %s; systemctl start prometheus-alertmanager",
        _RECEIVER,
        _RECEIVED,
    )
    yield
    host.check_output(f"systemctl stop test-receiver; rm {_RECEIVED}")
