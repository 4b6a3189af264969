"""Find a host's libraries, verify them and publish their modulefiles. Start reading at host.py."""
