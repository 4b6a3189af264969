"""The gpufleet command: one module per subcommand."""
