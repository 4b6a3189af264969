"""Name the port counters that are read, grouped by meaning. Those for RoCE are mlx5's, and any may be absent."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

# In counters/. InfiniBand's errors stop at these values.
LINK_DOWNED = "link_downed"
FULL_AT = {
    "symbol_error": 65535,
    "port_rcv_errors": 65535,
    "link_error_recovery": 255,
    "local_link_integrity_errors": 15,
    "excessive_buffer_overrun_errors": 15,
    LINK_DOWNED: 255,
}
ERRORS = tuple(name for name in FULL_AT if name != LINK_DOWNED)
PACKETS = ("port_rcv_packets", "port_xmit_packets")

# In hw_counters/. Those that a job's own mistakes raise, like out_of_buffer and req_cqe_error, are left out.
LOSS = (
    "out_of_sequence",
    "packet_seq_err",
    "implied_nak_seq_err",
    "roce_adp_retrans",
    "local_ack_timeout_err",
    "req_transport_retries_exceeded",
)
CORRUPT = "rx_icrc_encapsulated"
NOTICES_IGNORED = "rp_cnp_ignored"
CONGESTION = ("np_ecn_marked_roce_packets", "np_cnp_sent", "rp_cnp_handled", NOTICES_IGNORED)

# From `ethtool -S`. Pauses are in microseconds.
CABLE_DOWNED = "link_down_events_phy"
BAD_FRAMES = "rx_crc_errors_phy"
BAD_SYMBOLS = "rx_symbol_err_phy"
DISCARDS = "rx_discards_phy"
PAUSES = tuple(
    f"{way}_{scope}_pause_duration" for way in ("rx", "tx") for scope in ("global", *(f"prio{n}" for n in range(8)))
)

ALL_ERRORS = (*FULL_AT, CORRUPT, CABLE_DOWNED, BAD_FRAMES, BAD_SYMBOLS)
ALL_LOSS = (*LOSS, DISCARDS)


class Growth(NamedTuple):
    """How much the counters of one port or cable grew in the last hour. It has only those that were read twice."""

    counts: Counter[str]
    seconds: float

    def total(self, *names: str) -> int:
        return sum(self.counts[name] for name in names)

    def lines(self, *names: str) -> list[str]:
        return [f"{name} grew by {self.counts[name]:,} within an hour" for name in names if self.counts[name]]
