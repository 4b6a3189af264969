from gpufleet.system.tools import attempt, carry_out, output_of

__all__ = ["attempt", "carry_out", "output_of"]
