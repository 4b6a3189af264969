"""Open ports in firewalld and ufw, and find the ports that other rules keep closed."""
