"""Turn the benchmark's variables into settings, and store the results that a playbook fetches."""
