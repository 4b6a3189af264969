"""Code that runs only on the admin's machine, with Python 3.11 and libraries. It is never sent to a host."""
