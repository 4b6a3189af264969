"""Stand-ins for the nccl-tests programs. They move and check real data over TCP, and print what they measure."""
