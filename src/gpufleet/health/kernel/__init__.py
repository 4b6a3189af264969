"""Read faults from the kernel log, live or saved."""
