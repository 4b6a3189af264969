"""The playbook itself, on local hosts in a scratch folder, against a web server on loopback."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


def test_a_download_that_fails_is_tried_once_for_all_hosts(repository, tmp_path):
    requests = []

    class Missing(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Missing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        source = f"http://127.0.0.1:{server.server_port}/nccl.whl"
        variables = {
            "ansible_become": False,
            "ansible_python_interpreter": sys.executable,
            "ansible_remote_tmp": str(tmp_path / "remote"),
            "modulefiles_library_dir": str(tmp_path / "local"),
            "gpufleet_modulefiles_dir": str(tmp_path / "modulefiles"),
            "modulefiles_install": [{"library": "nccl", "version": "2.22.3", "source": source, "sha256": "0" * 64}],
        }
        arguments = ["update-modulefile.yml", "-i", "a1,a2,a3", "--connection=local", "-e", json.dumps(variables)]
        try:
            done = subprocess.run(
                [sys.executable, "-m", "ansible.cli.playbook", *arguments],
                cwd=repository,
                env={**os.environ, "XDG_CACHE_HOME": str(tmp_path), "no_proxy": "127.0.0.1"},
                input="",
                capture_output=True,
                text=True,
                check=False,
            )
        finally:
            server.shutdown()
    assert f"nccl/2.22.3 on a[1-3]: {source} cannot be downloaded: HTTP Error 404" in done.stdout
    assert done.returncode == 2
    assert requests == ["/nccl.whl"]
