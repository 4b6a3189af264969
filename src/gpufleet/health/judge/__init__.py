"""Compare what was collected with what is expected, and return findings. Nothing here touches the machine."""
