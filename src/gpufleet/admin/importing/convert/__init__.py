"""Convert the settings in the files to inventory variables."""
