"""Runs on a node: send one alert through an Alertmanager of its own, and print what Slack and the mail server get."""

import http.server
import json
import queue
import socketserver
import subprocess
import sys
import threading
import time

PORT, SLACK_PORT, MAIL_PORT = 19093, 19094, 19095
received = {"slack": queue.Queue(), "mail": queue.Queue()}


class Slack(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")
        received["slack"].put(body.decode())


class Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                received["mail"].put(b"".join(iter(self.rfile.readline, b".\r\n")).decode())
            self.wfile.write(b"250 ok\r\n")


def main(configuration, *alert):
    for port, handler in ((SLACK_PORT, Slack), (MAIL_PORT, Mail)):
        threading.Thread(target=http.server.HTTPServer(("127.0.0.1", port), handler).serve_forever, daemon=True).start()
    flags = [f"--config.file={configuration}", "--storage.path=.", f"--web.listen-address=127.0.0.1:{PORT}"]
    alertmanager = subprocess.Popen(["prometheus-alertmanager", *flags, "--cluster.listen-address="])
    add = ["amtool", f"--alertmanager.url=http://127.0.0.1:{PORT}", "alert", "add", *alert]
    try:
        deadline = time.monotonic() + 20
        while subprocess.run(add, check=False).returncode and time.monotonic() < deadline:
            time.sleep(0.2)
        print(json.dumps({name: inbox.get(timeout=20) for name, inbox in received.items()}))
    finally:
        alertmanager.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
