"""List the job scripts for users. A site's own script replaces the shipped script with the same name."""

from __future__ import annotations

from typing import Any

from ansible.plugins.lookup import LookupBase

from gpufleet.admin import shipped


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **options: Any) -> list[str]:
        folders = shipped.layers("benchmark/jobs")
        paths = [path for folder in folders for kind in ("*.sbatch", "*.py") for path in sorted(folder.glob(kind))]
        return list({path.name: str(path) for path in paths}.values())
