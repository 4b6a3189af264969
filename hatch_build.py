"""What the wheel's collection needs besides the folders that pyproject.toml maps into it."""

import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_COLLECTION = "ansible_collections/gpufleet/cluster"
_FILES = ("CHANGELOG.md", "README.md", "ansible.cfg", "galaxy.yml")


class CollectionFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._aliases = tempfile.TemporaryDirectory()
        if version == "editable":  # its collection is the clone, which a second folder of that name would hide
            return
        included = build_data["force_include"]
        included.update({name: f"{_COLLECTION}/{name}" for name in _FILES})
        # Ansible cannot address a collection's playbook whose name has a hyphen.
        for playbook in Path(self.root, "playbooks").glob("*-*.yml"):
            alias = Path(self._aliases.name, playbook.name.replace("-", "_"))
            alias.write_text(f"---\n- name: Run {playbook.name}\n  ansible.builtin.import_playbook: {playbook.name}\n")
            included[str(alias)] = f"{_COLLECTION}/playbooks/{alias.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._aliases.cleanup()
