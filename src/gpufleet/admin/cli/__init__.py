"""The subcommands that exist only on the admin's machine."""
