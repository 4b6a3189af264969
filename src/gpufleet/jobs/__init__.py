"""Why a job is slow or dead: what is recorded about it, and what follows from that."""
