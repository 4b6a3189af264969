"""Turn the output of tools into dataclasses. Nothing here touches the machine."""
