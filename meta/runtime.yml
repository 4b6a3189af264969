---
requires_ansible: ">=2.19.0,<2.23" # pyproject.toml says why
