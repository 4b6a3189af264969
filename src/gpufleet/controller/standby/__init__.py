"""Run gpufleet-controller on two hosts, of which only one acts. They talk only through their shared folder.

lease.py has the files, election.py decides, seat.py runs it in the service, and setup.py has the playbooks' steps.
"""
