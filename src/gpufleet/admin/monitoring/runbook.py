"""docs/runbook.md as a page that Prometheus serves, so that an alert's link works with no internet."""

from __future__ import annotations

import re
from html import escape

from gpufleet.admin import shipped

MARK = '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>gpufleet runbook</title>'

_STYLE = """
<style>body { font: 16px/1.5 sans-serif; max-width: 46em; margin: auto } :target { background: #fe9 }</style>
"""


def as_html() -> str:
    """The runbook keeps to headings, paragraphs, numbered steps and `code`."""
    text = shipped.path_of("docs/runbook.md").read_text(encoding="utf-8")
    return MARK + _STYLE + "".join(f"{_block(escape(block))}\n" for block in text.strip().split("\n\n")) + "</html>\n"


def _block(text: str) -> str:
    text = re.sub(r"`([^`]+)`", r"<code>\1</code>", text)
    if heading := re.fullmatch(r"(#+) (.*)", text):
        return f'<h{len(heading[1])} id="{heading[2].lower().replace(" ", "-")}">{heading[2]}</h{len(heading[1])}>'
    if text.startswith("1. "):
        return "<ol>" + re.sub(r"^\d+\. ", "<li>", text, flags=re.MULTILINE) + "</ol>"
    return f"<p>{text}</p>"
