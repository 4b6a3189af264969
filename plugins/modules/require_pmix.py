FUNCTION = "gpufleet.slurm.setup.pmix.require"

DOCUMENTATION = """
module: require_pmix
short_description: (Internal) Check that slurmd has loaded PMIx
description: Fails on a node whose slurmd cannot start a job step with --mpi=pmix.
extends_documentation_fragment: gpufleet.cluster.internal
"""
