"""Turn the output of tools into devices. Nothing here touches the machine."""
