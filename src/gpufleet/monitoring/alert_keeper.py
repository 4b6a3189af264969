"""Keep Alertmanager's alerts firing while Prometheus does not answer, and tell of that with the alert PrometheusDown.

Alertmanager takes an alert for resolved if Prometheus has not repeated it for four minutes.
This file is installed alone, as gpufleet-alert-keeper.service, so it imports nothing of gpufleet's.
"""

from __future__ import annotations

import argparse
import base64
import json
import sys
import time
from datetime import datetime, timedelta, timezone
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

ALERT = "PrometheusDown"

_PAUSE_S = 20
_TIMEOUT_S = 10
_KEEP_S = 900  # a Prometheus that is back may wait ten minutes before it repeats an alert
_ALERTS = "/api/v2/alerts"
_SUMMARY = "Prometheus does not answer, so no new fault is reported (next: systemctl status prometheus)"


class Server(NamedTuple):
    address: str
    password_file: str

    def ask(self, path: str, document: Any = None) -> tuple[int, bytes]:
        """Returns the status and the body of the answer."""
        login = base64.b64encode(b"gpufleet:" + Path(self.password_file).read_bytes().strip()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        connection = HTTPConnection(self.address, timeout=_TIMEOUT_S)
        try:
            connection.request("POST" if document else "GET", path, document and json.dumps(document), headers)
            answer = connection.getresponse()
            return answer.status, answer.read()
        finally:
            connection.close()


class Keeper:
    def __init__(self, prometheus: Server, alertmanager: Server, alert_after_s: float, runbook_url: str) -> None:
        self._prometheus, self._alertmanager = prometheus, alertmanager
        self._alert_after_s, self._runbook_url = alert_after_s, runbook_url
        self._answered_at = time.monotonic()

    def run(self, pause_s: float) -> NoReturn:
        while True:
            try:
                self.look()
            except (OSError, HTTPException, ValueError) as error:
                print(f"Alertmanager's alerts cannot be kept: {error}", file=sys.stderr)
            time.sleep(pause_s)

    def look(self) -> None:
        if self._is_prometheus_ready():
            self._answered_at = time.monotonic()
            return
        alerts = [
            {**alert, "endsAt": _from_now(_KEEP_S)}
            for alert in json.loads(self._ask_alertmanager())
            if alert["labels"].get("alertname") != ALERT
        ]
        if time.monotonic() - self._answered_at >= self._alert_after_s:
            alerts.append(self._own_alert())
        if alerts:
            self._ask_alertmanager(alerts)

    def _is_prometheus_ready(self) -> bool:
        """It gives 503 while it starts. Any other refusal is from a site's own login or path, so it runs."""
        try:
            return self._prometheus.ask("/-/ready")[0] != HTTPStatus.SERVICE_UNAVAILABLE
        except (OSError, HTTPException):
            return False

    def _ask_alertmanager(self, alerts: list[dict[str, Any]] | None = None) -> bytes:
        status, body = self._alertmanager.ask(_ALERTS, alerts)
        if status != HTTPStatus.OK:
            raise HTTPException(f"{self._alertmanager.address} answers with the status {status}")
        return body

    def _own_alert(self) -> dict[str, Any]:
        """It ends by itself when it is no longer repeated."""
        return {
            "labels": {"alertname": ALERT, "severity": "critical"},
            "annotations": {"summary": _SUMMARY, "runbook_url": f"{self._runbook_url}#{ALERT.lower()}"},
            "startsAt": _from_now(0),
            "endsAt": _from_now(3 * (_PAUSE_S + _TIMEOUT_S)),
        }


def _from_now(seconds: float) -> str:
    return (datetime.now(timezone.utc) + timedelta(seconds=seconds)).isoformat()


def main() -> NoReturn:
    parser = argparse.ArgumentParser(description=__doc__)
    for server in ("prometheus", "alertmanager"):
        parser.add_argument(f"--{server}", nargs=2, required=True, metavar=("HOST:PORT", "PASSWORD_FILE"))
    parser.add_argument("--alert-after", type=float, required=True, metavar="SECONDS")
    parser.add_argument("--runbook-url", required=True)
    parser.add_argument("--pause", type=float, default=_PAUSE_S, metavar="SECONDS")
    given = parser.parse_args()
    Keeper(Server(*given.prometheus), Server(*given.alertmanager), given.alert_after, given.runbook_url).run(
        given.pause
    )


if __name__ == "__main__":
    main()
