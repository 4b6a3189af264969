"""The path of one of gpufleet's playbooks, for a site's own to import, from a wheel or from a clone."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from gpufleet.admin import shipped
from gpufleet.admin.site import pin, playbooks
from gpufleet.errors import UserError

DOCUMENTATION = """
name: playbook
short_description: Find one of gpufleet's playbooks
description: Returns its path in the installed wheel or in the clone. The playbooks from C(gpufleet init) use it.
options:
  _terms: {type: list, elements: str, required: true, description: "The name without .yml, like health-check."}
"""


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **options: Any) -> list[str]:
        try:
            shipped.refuse_ignored_changes(Path(self._loader.get_basedir()))
            if site := shipped.site_folder():
                pin.refuse_another_commit(site, pin.installed_origin())
            return [str(playbooks.path_of(name)) for name in terms]
        except UserError as error:
            raise AnsibleError(str(error)) from None
