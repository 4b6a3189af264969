"""Install packages and open ports, in the way that the host's distribution needs."""
