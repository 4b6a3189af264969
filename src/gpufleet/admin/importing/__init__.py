"""Turn a running cluster's files into an inventory: read them, carry them over, review the result, write it."""
