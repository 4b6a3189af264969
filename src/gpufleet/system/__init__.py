"""What differs between hosts' operating systems: their packages and their firewalls."""
