"""The text of the host's /etc/gpufleet/health.json, or with the term `defaults`, of its health-defaults.json."""

from __future__ import annotations

import json
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from gpufleet.errors import UserError

from ..plugin_utils.health import installed_on, settings_of


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **options: Any) -> list[str]:
        if terms not in ([], ["defaults"]):
            raise AnsibleError(f"The only term of this lookup is defaults, but it got {terms}.")
        if terms:
            return [installed_on(variables or {}, self._templar).to_text()]
        try:
            _, settings = settings_of(variables or {}, self._templar)
        except UserError as error:
            raise AnsibleError(str(error)) from None
        return [json.dumps(settings.to_json(), indent=2) + "\n"]
