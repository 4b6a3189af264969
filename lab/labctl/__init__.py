"""Builds, starts and stops the lab: a cluster of containers on a network with no way out."""
