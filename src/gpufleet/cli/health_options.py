"""Define and read the command-line options that `check`, `explain` and `evidence` share."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from gpufleet.errors import UserError
from gpufleet.hardware import Hardware, known_profiles
from gpufleet.health.settings import SETTINGS_FILE, HealthSettings


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--settings", type=Path, metavar="FILE", help=f"default: {SETTINGS_FILE}, if it exists")


def settings(arguments: argparse.Namespace) -> HealthSettings:
    if arguments.settings is None and not SETTINGS_FILE.exists():
        return HealthSettings()
    return HealthSettings.load(arguments.settings or SETTINGS_FILE)


def add_expectations(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--expect-gpus", type=_count, metavar="N", help="fail with fewer GPUs")
    parser.add_argument("--expect-ports", type=_count, metavar="N", help="fail with fewer ports up")
    parser.add_argument("--profile", metavar="NAME", help="compare with a profile in health-check/profiles.yml")
    parser.add_argument("--json", action="store_true", help="print JSON, and nothing else")


def expected(arguments: argparse.Namespace, hardware: Hardware | None = None) -> Hardware | None:
    if arguments.profile is not None:
        profiles = known_profiles({})
        if arguments.profile not in profiles:
            raise UserError(f"There is no profile {arguments.profile!r}. Use one of {', '.join(sorted(profiles))}.")
        hardware = profiles[arguments.profile]
    if arguments.expect_gpus:
        hardware = replace(hardware or Hardware(), gpus=arguments.expect_gpus)
    if arguments.expect_ports:
        hardware = replace(hardware or Hardware(), ports=arguments.expect_ports)
    return hardware


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)
