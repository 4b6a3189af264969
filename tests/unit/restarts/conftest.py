"""The real RestartService and Controller, with Slurm in memory, imitated agents and a clock that the test sets."""

import os
from types import SimpleNamespace

import pytest

from gpufleet.controller.restarts import requeuer, service
from gpufleet.slurm import command, reachability

from ..controller.conftest import Cluster
from .site import Site


@pytest.fixture
def site_of(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(command, "environment", dict)
    made = []

    def make(size=3, **settings):
        settings = {"restart_jobs": True, "cap": "50%", **settings}
        site = Site(Cluster(tmp_path / str(len(made)), monkeypatch, size, settings))
        made.append(site)
        monkeypatch.setattr(service, "time", SimpleNamespace(time=lambda: site.cluster.now))
        monkeypatch.setattr(command, "process", SimpleNamespace(**{**vars(command.process), "run": site.run_tool}))
        monkeypatch.setattr(reachability, "unreachable", site.unreachable.intersection)
        monkeypatch.setattr(requeuer, "keep_earlier_log", lambda job, host: site.kept_logs.append((job.id, host)))
        return site

    yield make
    for site in made:
        site.cluster.controller.store.close()


@pytest.fixture
def site(site_of):
    return site_of()
