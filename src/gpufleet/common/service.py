"""What the two systemd services share."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable


def log_to_journal() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")  # the journal adds the time


def start_service_thread(work: Callable[[], object]) -> None:
    """If it ends, so does the process, and systemd starts a new one. Half a service would pass for a whole one."""

    def run() -> None:
        try:
            work()
        except BaseException:
            logging.exception("a part of the service has failed")
        os._exit(1)

    threading.Thread(target=run, daemon=True).start()
