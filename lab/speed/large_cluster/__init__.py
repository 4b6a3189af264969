"""A cluster of thousands of nodes on one throwaway host: real munged, slurmctld and gpufleet-controller."""
