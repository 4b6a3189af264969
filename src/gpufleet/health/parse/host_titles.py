"""Find the titles with which clush -b, dshbak, ansible, pssh, head and tail name the host of the lines below."""

from __future__ import annotations

import re

_DASHES = ("-" * 15, "-" * 16)  # clush -b and dshbak print them above and below the name
_ONE_LINE = r"==> (.+) <==$|(\S+) \| [A-Z]+ \| rc=\d+ >>$|\[\d+\] [\d:]{8} \[SUCCESS\] (\S+)$"
TITLE_LINE = rf"-{{15,16}}$|{_ONE_LINE}"  # every title has such a line

_TITLE = re.compile(_ONE_LINE)
_HOST_LIST = re.compile(r"[\w.,\[\]-]+(?: \(\d+\))?$")


class HostTitles:
    def __init__(self) -> None:
        self.current = ""  # the name in the last title
        self._last_lines = ("", "")

    def take(self, text: str) -> bool:
        """True if the line completes a title."""
        two_above, above = self._last_lines
        self._last_lines = above, text
        if text == two_above and text in _DASHES:
            self.current = re.sub(r" \(\d+\)$", "", above)  # clush adds the number of hosts
        elif ("<==" in text or ">>" in text or "[SUCCESS]" in text) and (title := _TITLE.match(text)):
            self.current = title[1] or title[2] or title[3]
        else:
            return False
        return True

    @property
    def is_inside_title(self) -> bool:
        """Whether the last line looks like the name between two lines of dashes."""
        above, last = self._last_lines
        return above in _DASHES and _HOST_LIST.match(last) is not None
