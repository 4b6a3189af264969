"""Read this machine's files and run its tools, and pass the results to parse/ and judge/."""
