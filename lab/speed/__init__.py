"""The project's own speed benchmarks. Each compares things that it measured in the same run."""
