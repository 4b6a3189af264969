"""Turn a running cluster's files into an inventory: read them, convert them, review the result, and write it."""
