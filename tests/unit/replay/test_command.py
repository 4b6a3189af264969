import io
import sys
from xml.etree import ElementTree

import pytest
import yaml

from gpufleet.cli.main import main

QUICK = ("--boot-seconds", 100, "--shutdown-seconds", 50, "--idle-watts", 190, "--timeouts", "1m,1h")


def swf(arrivals_s, run_s=100):
    return "".join(f"1 {at} -1 {run_s} 1 -1 -1 1 -1 -1 1 1 1 -1 1 -1 -1 -1\n" for at in arrivals_s)


@pytest.fixture
def trace(saved):
    """Ten jobs of 100 s, each 10,000 s after the last."""
    return saved(swf(range(0, 100_000, 10_000)))


def test_the_nasa_trace_gives_the_published_figures(samples, replay):
    found = replay(samples / "traces/nasa-ipsc-1993.swf", "--nodes", 128, "--timeouts", "24h")
    always_on = found["policies"][0]
    assert (found["trace"]["jobs"], always_on["idle_timeout_s"], always_on["switches"]) == (18_239, None, 0)
    assert always_on["energy_j"] == pytest.approx(1.933e11, rel=0.0005)
    assert always_on["wasted_energy_j"] == pytest.approx(1.03e11, rel=0.005)
    assert (round(always_on["mean_slowdown"], 3), round(always_on["mean_wait_s"], 1)) == (1.012, 4.0)


def test_real_sacct_output_that_lacks_columns_is_refused(samples, replay):
    found = replay(samples / "slurm/sacct_states.txt", "--nodes", 128)
    assert found["exit"] == 3
    assert "lacks the columns Submit, NNodes" in found["error"]


def test_the_defaults_on_paper(replay, trace):
    found = replay(trace, "--nodes", 1)
    policies = {policy["idle_timeout_s"]: policy for policy in found["policies"]}
    assert (found["exit"], found["schema"]) == (0, 1)
    assert {None, 900, 1800, 3600} <= set(policies)
    assert (policies[None]["energy_j"], policies[None]["wasted_energy_j"]) == (90_100 * 190, 89_100 * 190)
    awake_s = 10 * 100 + 9 * (900 + 1800)
    assert policies[900]["energy_j"] == awake_s * 190 + (91_900 - awake_s) * 9
    assert [policies[900][key] for key in ("mean_wait_s", "mean_slowdown", "switches")] == [1620, 17.2, 18]


@pytest.mark.parametrize(("weight", "timeout_s"), [(0, None), (0.3, None), (0.5, 60), (1, 60)])
def test_the_weight_decides(replay, trace, weight, timeout_s):
    # A minute saves 94% of the waste for 47% of the worst slowdown, so it wins from a weight of 1/3.
    recommendation = replay(trace, "--nodes", 1, *QUICK, "--energy-weight", weight)["recommendation"]
    assert recommendation["idle_timeout_s"] == timeout_s
    assert recommendation["inventory"]["slurm_power_saving"] is (timeout_s is not None)
    assert [weights["from"] for weights in recommendation["by_energy_weight"]] == [0, 0.34]


def test_the_last_jobs_are_reported_on_and_have_no_say(replay, saved):
    first = range(0, 80_001, 10_000)
    sparse, dense = (
        replay(saved(swf([*first, last_s])), "--nodes", 1, *QUICK)["recommendation"] for last_s in (90_000, 80_100)
    )
    assert sparse["chosen_on"] == dense["chosen_on"]
    assert (sparse["chosen_on"]["jobs"], sparse["chosen_on"]["duration_s"]) == (8, 80_000)
    assert (dense["reported_on"]["jobs"], dense["reported_on"]["duration_s"]) == (2, 100 + 2 * 100)
    assert (sparse["holds"], dense["holds"]) == (True, False)


def test_one_job_gives_a_table_and_no_recommendation(replay, saved, tmp_path):
    found = replay(saved(swf([0], run_s=0)), "--nodes", 1, "--plot", tmp_path / "a.svg")
    assert (found["exit"], found["recommendation"], found["policies"][0]["energy_j"]) == (0, None, 0)


def test_the_text_has_the_table_and_lines_to_paste(trace, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(trace.read_bytes())))
    assert main(["power", "replay", "-", "--nodes", "1", *map(str, QUICK)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("standard input (swf): 10 jobs of 10 rows")
    assert [line.split()[:2] for line in lines if line.endswith("recommended")] == [["1", "min"]]
    assert yaml.safe_load("\n".join(line for line in lines if line.startswith("slurm_"))) == {
        "slurm_power_saving": True,
        "slurm_power_idle_seconds": 60,
        "slurm_power_keep_awake": 0,
        "slurm_power_resume_seconds": 200,
        "slurm_power_suspend_seconds": 75,  # so that a shutdown of 50 s is over before the power is cut
    }


@pytest.mark.parametrize(
    ("flags", "missing"),
    [
        (("--profile", "h100x8"), "--idle-watts, --boot-seconds, --shutdown-seconds"),
        (("--boot-seconds", 100, "--shutdown-seconds", 50), "--idle-watts"),
        (("--idle-watts", 2000, "--boot-seconds", 100), "--shutdown-seconds"),
    ],
)
def test_there_are_no_lines_to_paste_without_the_sites_own_figures(replay, trace, capsys, flags, missing):
    assert replay(trace, "--nodes", 1, *flags)["recommendation"]["inventory"] == {}
    main(["power", "replay", str(trace), "--nodes", "1", *map(str, flags)])
    text = capsys.readouterr().out
    assert "slurm_power_" not in text
    assert f"give {missing}," in text


def test_flags_override_the_profile_which_overrides_the_defaults(replay, trace, tmp_path):
    variables = tmp_path / "hardware.yml"
    variables.write_text("gpufleet_profiles: {h100x8: {idle_watts: 2000, computing_watts: 9000, boot_seconds: 600}}")
    found = replay(trace, "--nodes", 1, "--profile", "h100x8", "--profiles", variables, "--boot-seconds", 300)
    watts = {"computing_watts": 9000, "idle_watts": 2000, "boot_watts": 2000, "asleep_watts": 9, "shutdown_watts": 9}
    assert found["power"] == {**watts, "boot_seconds": 300, "shutdown_seconds": 2700}
    assert found["policies"][0]["energy_j"] == 1000 * 9000 + 89_100 * 2000


def test_the_plot_has_a_point_for_each_policy_and_text_stays_text(replay, trace, tmp_path):
    named = tmp_path / "<a>&.swf"
    named.write_bytes(trace.read_bytes())
    replay(named, "--nodes", 1, *QUICK, "--plot", tmp_path / "a.svg")
    plot = ElementTree.parse(tmp_path / "a.svg")
    assert plot.findtext("{*}title") == "<a>&.swf: 10 jobs on 1 node"
    assert len({point.get("cy") for point in plot.findall(".//{*}circle")}) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--profile", "h200"], "no profile 'h200'"),
        (["--keep-awake", 2], "--keep-awake is 2"),
        (["--gpus-per-node", 8], "--gpus-per-node is for sacct"),
        (["--plot", "/no/such/folder/a.svg"], "cannot be written"),
    ],
)
def test_refusals_give_the_cause(replay, trace, arguments, cause):
    found = replay(trace, "--nodes", 1, *arguments)
    assert found["exit"] == 3
    assert cause in found["error"]


@pytest.mark.parametrize("flag", ["--nodes=0", "--timeouts=15", "--idle-watts=nan", "--energy-weight=2", "--since=1"])
def test_bad_flags_are_bad_usage(replay, trace, capsys, flag):
    with pytest.raises(SystemExit, match="3"):
        replay(trace, "--nodes", 1, flag)
    assert f"argument {flag.partition('=')[0]}" in capsys.readouterr().err
