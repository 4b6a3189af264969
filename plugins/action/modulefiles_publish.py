"""Publish one host's modulefiles."""

from __future__ import annotations

import json
import re
from typing import Any

from ansible.errors import AnsibleError

from gpufleet.admin.modulefiles import catalogue, settings
from gpufleet.admin.modulefiles.request import build
from gpufleet.errors import UserError
from gpufleet.modulefiles import host, render
from gpufleet.modulefiles.model import Archive, HostReport, Library, Request, State

from ..plugin_utils import modulefile_reports
from ..plugin_utils.action import FleetAction
from ..plugin_utils.run_cache import built_once
from ..plugin_utils.variables import plain


class ActionModule(FleetAction):
    def perform(self, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        name = variables["inventory_hostname"]
        try:
            report = self._update(self._request(name, variables))
        except UserError as error:
            modulefile_reports.save(name, HostReport(error=str(error)))
            raise
        modulefile_reports.save(name, report)
        if failures := report.having(State.FAILED):
            modules = ", ".join(outcome.module for outcome in failures)
            return {"changed": report.changed, "failed": True, "msg": f"{modules}: the summary below says why."}
        return {"changed": report.changed}

    def _request(self, name: str, variables: dict[str, Any]) -> Request:
        # As the task's arguments, each of these would be a Jinja template to compile for every host.
        values = {variable: self._value(variables[variable]) for variable in settings.VARIABLES}
        site = str(values["modulefiles_catalogue"] or "")
        cached = built_once(f"catalogue-{render.checksum(site)}", lambda: json.dumps(catalogue.load(site)).encode())
        entries, template = json.loads(cached.read_bytes())
        libraries = [Library(*entry) for entry in entries]
        names = [library.name for library in libraries]
        # A tag that a site's own playbook puts on this role stands for every library.
        role_tags = set(self._task.tags) - {"always", *names}
        run_tags = ["all" if tag in role_tags else tag for tag in variables["ansible_run_tags"]]
        selected = settings.select(names, run_tags, variables["ansible_skip_tags"])
        return build(name, settings.validated(values), (libraries, template), selected, self._task.check_mode)

    def _value(self, given: Any) -> Any:
        """Ansible takes longer to find that a value holds no template than a host takes to check a library."""
        return plain(self._templar.template(given) if re.search(r"\{[{%#]", json.dumps(given, default=str)) else given)

    def _update(self, request: Request) -> HostReport:
        report = self._ask(request)
        if not report.wanted_archives:
            return report
        folder = self._make_tmp_path()  # Ansible removes it after the task
        archives = [
            self._send(archive, folder) if archive.sha256 in report.wanted_archives else archive
            for archive in request.archives
        ]
        return self._ask(request._replace(archives=archives))

    def _ask(self, request: Request) -> HostReport:
        """Most hosts get only this call, so a session would be of no use."""
        return HostReport.from_json(self.call_on_host(host.update, request, alone=True))

    def _send(self, archive: Archive, folder: str) -> Archive:
        here = _fetched_once(archive)
        if here.problem:
            return here
        path = self._connection._shell.join_path(folder, archive.sha256)
        try:
            self._transfer_file(here.path, path)
        except (AnsibleError, OSError):
            return archive._replace(problem=f"{archive.source} could not be sent. Is there room in remote_tmp?")
        return archive._replace(path=path)


def _fetched_once(archive: Archive) -> Archive:
    """A failure is shared too, or a hundred hosts would each wait for a dead server or download a wrong file."""
    from gpufleet.admin.modulefiles.fetch import fetch  # ssl is slow to import, and few runs download

    def attempt() -> bytes:
        try:
            return json.dumps(archive._replace(path=str(fetch(archive)))).encode()
        except UserError as error:
            return json.dumps(archive._replace(problem=str(error))).encode()

    return Archive(*json.loads(built_once(f"archive-{render.checksum(json.dumps(archive))}", attempt).read_bytes()))
