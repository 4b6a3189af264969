"""Read this machine's files and run its tools, and judge the results. What also serves saved output is in judge/."""
