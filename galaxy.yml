---
namespace: gpufleet
name: cluster
version: 0.2.0
readme: README.md
authors:
  - The gpufleet maintainers
description: Run a Slurm GPU cluster for model training
license: [MIT]
tags: [infrastructure, linux, monitoring]
build_ignore: [.venv, collections, inventory, lab, scripts, tests]
