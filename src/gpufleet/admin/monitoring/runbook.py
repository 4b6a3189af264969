"""Convert docs/runbook.md to a page that Prometheus serves, so that the alerts' links work without internet."""

from __future__ import annotations

import markdown

from gpufleet.admin import shipped

MARK = '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>gpufleet runbook</title>'

_STYLE = """
<style>body { font: 16px/1.5 sans-serif; max-width: 46em; margin: auto } :target { background: #fe9 }</style>
"""


def as_html() -> str:
    text = shipped.path_of("docs/runbook.md").read_text(encoding="utf-8")
    body = markdown.markdown(text, extensions=["fenced_code", "tables", "toc"])  # toc gives each heading its id
    return f"{MARK}{_STYLE}{body}\n</html>\n"
