"""The log of a command that stays running."""

import logging

from cachetools import TTLCache

_QUIET_SECONDS = 10


def start_server_log() -> None:
    recent: TTLCache[str, bool] = TTLCache(1000, _QUIET_SECONDS)

    class Handler(logging.StreamHandler):  # type: ignore[type-arg]
        def emit(self, record: logging.LogRecord) -> None:
            # A fleet of senders with one mistake would otherwise fill the disk.
            if (message := record.getMessage()) not in recent:
                recent[message] = True
                super().emit(record)

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[Handler()])
