import shutil

import pytest

from gpufleet.protocol.reports import AgentTask

RESET = AgentTask.RESET_GPUS
IN_USE = (255, "GPU 00000000:01:00.0: In use by another client")


def faults(report):
    return [finding.summary.partition(":")[0] for finding in report.findings if finding.status.value == "fail"]


def changes(node):
    return [each for each in node.commands if " stop " in each or " start " in each or "-pm" in each or "reset" in each]


def test_persistence_mode_and_services_are_turned_off_for_the_reset_and_restored(node):
    node.log_xid(119)
    node.open_gpu(7, "/system.slice/nvidia-dcgm.service")
    setup = node.setup
    assert faults(node.check()) == ["Xid 119"]
    report = node.order(RESET)
    assert (report.order_result.succeeded, report.order_result.detail) == (True, "reset 2 GPUs")
    assert (node.resets, node.setup) == (1, setup)
    assert report.is_pass
    assert "fabric" not in [finding.check for finding in report.findings], "Fabric Manager may start after a reset"
    started = [command.split()[-1] for command in node.commands if command.startswith("systemctl start")]
    assert started[:2] == ["nvidia-persistenced.service", "nvidia-fabricmanager.service"]


def test_a_service_that_was_stopped_is_not_started(node):
    node.active.remove("nvidia-dcgm.service")
    assert node.order(RESET).order_result.succeeded
    assert "nvidia-dcgm.service" not in node.active


@pytest.mark.parametrize(
    ("obstacle", "why"),
    [
        (lambda node: setattr(node, "has_job", True), "a job is on the node"),
        (
            lambda node: setattr(node, "more_xml", "<processes><process_info><pid>42</pid></process_info></processes>"),
            "is in use by process 42",
        ),
        (lambda node: node.open_gpu(43, "/user.slice/nvidia-dcgm.service"), "process 43 has a GPU open"),
        (lambda node: setattr(node, "more_xml", "<mig_mode><current_mig>Enabled</current_mig></mig_mode>"), "uses MIG"),
        (lambda node: node.hooks.update({"nvidia-smi -q": lambda: (255, "Unknown Error")}), "lists no GPU: Unknown"),
        (lambda node: (node.folder / "state/gpu-reset.json").mkdir(parents=True), "cannot be written"),
    ],
)
def test_a_reset_that_is_not_safe_is_refused_before_any_change(node, obstacle, why):
    obstacle(node)
    result = node.order(RESET).order_result
    assert not result.succeeded
    assert why in result.detail
    assert changes(node) == []


def test_a_job_that_arrives_while_the_services_stop_prevents_the_reset(node):
    setup = node.setup
    node.hooks["systemctl stop"] = lambda: setattr(node, "has_job", True)
    assert not node.order(RESET).order_result.succeeded
    assert (node.resets, node.setup) == (0, setup)


@pytest.mark.parametrize(("answer", "tries"), [(IN_USE, 3), ((3, "Resetting GPU 0 is not supported."), 1)])
def test_a_reset_that_fails_is_reported_and_everything_is_restored(node, answer, tries):
    node.log_xid(119)
    setup = node.setup
    node.hooks["nvidia-smi --gpu-reset"] = lambda: answer
    report = node.order(RESET)
    assert not report.order_result.succeeded
    assert answer[1] in report.order_result.detail
    assert (node.setup, faults(report), node.commands.count("nvidia-smi --gpu-reset")) == (setup, ["Xid 119"], tries)


def test_a_passing_client_only_delays_the_reset(node):
    answers = [IN_USE]
    node.hooks["nvidia-smi --gpu-reset"] = lambda: answers and answers.pop()
    assert node.order(RESET).order_result.succeeded


def test_a_service_that_does_not_start_again_fails_the_order_and_stops_no_other(node):
    services, gpus = node.setup
    node.hooks["systemctl start nvidia-fabricmanager"] = lambda: (1, "Job failed")
    result = node.order(RESET).order_result
    assert not result.succeeded
    assert "not everything is restored" in result.detail
    assert node.setup == (services - {"nvidia-fabricmanager.service"}, gpus)


@pytest.mark.parametrize(
    "step", ["nvidia-smi -pm", "systemctl stop nvidia-pers", "nvidia-smi --gpu", "systemctl start", "nvidia-smi -i"]
)
def test_an_agent_that_is_killed_at_any_step_restores_everything_and_resets_no_more(node, step):
    state, at_the_kill, setup = node.folder / "state", [], node.setup

    def take_a_picture():
        del node.hooks[step]
        shutil.copytree(state, node.folder / "picture")
        at_the_kill.extend(node.setup)

    node.hooks[step] = take_a_picture
    node.order(RESET)
    shutil.rmtree(state)
    (node.folder / "picture").rename(state)
    (node.active, node.gpus), node.resets = at_the_kill, 0
    assert node.setup != setup

    node.start_agent()
    node.check()
    assert node.finish().order_result.detail == "the agent or the node stopped in the middle"
    assert (node.resets, node.setup) == (0, setup)


def test_a_fault_that_repeats_until_the_reset_is_cured_too(node):
    node.hooks["nvidia-smi -pm 0"] = lambda: node.log_xid(119)
    assert faults(node.order(RESET)) == []


def test_a_fault_that_returns_after_the_reset_counts(node):
    node.log_xid(119)
    node.hooks["systemctl start dcgm-exporter"] = lambda: node.log_xid(119)
    assert faults(node.order(RESET)) == ["Xid 119"]


def test_a_fault_that_needs_more_than_a_reset_is_not_forgotten(node):
    node.log_xid(119)
    node.hooks["nvidia-smi --gpu-reset"] = lambda: node.log_xid(79)
    assert "Xid 79" in faults(node.order(RESET))
