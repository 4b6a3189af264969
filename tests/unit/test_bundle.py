import ast
import json
import marshal
import subprocess
import sys
import zipfile
import zlib

import pytest

from gpufleet.admin import bundle
from gpufleet.cli.main import COMMANDS
from gpufleet.common.remote import ANSWER_MARK

BARE_PYTHON = [sys.executable, "-I", "-S"]  # no site-packages, as on a node


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "gpufleet"
    path.write_bytes(bundle.executable())
    return path


def call(module, function, request, **options):
    program = bundle.program(module, function)
    argv = [*BARE_PYTHON, "-c", bundle.BOOTSTRAP, str(len(program))]
    output = subprocess.check_output(argv, input=program + json.dumps(request).encode(), **options).decode()
    return json.loads(output.partition(ANSWER_MARK)[2])


@pytest.mark.parametrize("name", [command.name for command in COMMANDS if command.on_cluster])
def test_each_cluster_command_starts_with_the_standard_library_alone(command, name):
    assert subprocess.check_output([*BARE_PYTHON, command, name, "--help"], text=True).startswith("usage: gpufleet")


def test_an_admins_command_says_where_to_run_it(command):
    done = subprocess.run([*BARE_PYTHON, command, "report", "x"], capture_output=True, text=True, check=False)
    assert done.returncode == 3
    assert "Run it on the admin's machine" in done.stderr


def test_the_bundle_is_python_3_9_and_has_no_time_stamps(command):
    with zipfile.ZipFile(command) as archive:
        for member in archive.infolist():
            if not member.filename.endswith((".css", ".js")):
                ast.parse(archive.read(member), member.filename, feature_version=(3, 9))
            assert member.date_time == (1980, 1, 1, 0, 0, 0)


def test_a_call_returns_its_result_or_its_message():
    assert call("gpufleet.common.hostlist", "expand", "a[1-2]") == {"result": ["a1", "a2"]}
    assert "is not a host list" in call("gpufleet.common.hostlist", "expand", "a[")["error"]


def test_a_call_makes_no_private_folder_under_a_strict_umask(tmp_path):
    call("os", "mkdir", str(tmp_path / "made"), umask=0o077)
    request = {"path": str(tmp_path / "password"), "check": False}
    call("gpufleet.monitoring.passwords", "ensure", request, umask=0o077)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("made", "password")] == [0o755, 0o600]


def test_a_call_that_was_cut_off_runs_nothing(tmp_path):
    program = bundle.program("os", "mkdir")
    sent = program + json.dumps(str(tmp_path / "made")).encode()
    argv = [*BARE_PYTHON, "-c", bundle.BOOTSTRAP, str(len(program))]
    for length in (0, len(program) // 2, len(program) - 1, len(program), len(sent) - 1):
        assert subprocess.run(argv, input=sent[:length], capture_output=True, check=False).returncode == 1
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("module", "slow"),
    [
        ("gpufleet.modulefiles.host", {"typing", "dataclasses", "subprocess", "tempfile"}),
        ("gpufleet.modulefiles.verify", {"typing", "dataclasses"}),
        ("gpufleet.health.checker", {"datetime", "shutil", "string", "tempfile"}),
    ],
)
def test_what_every_host_runs_does_not_wait_for_modules_that_it_rarely_needs(module, slow):
    program = bundle.program(module, "__getattribute__")
    argv = [*BARE_PYTHON, "-X", "importtime", "-c", bundle.BOOTSTRAP, str(len(program))]
    done = subprocess.run(argv, input=program + b'"__name__"', capture_output=True, check=True)
    imported = set(done.stderr.decode().split())
    assert "pathlib" in imported
    assert slow & imported <= ({"typing"} if sys.version_info < (3, 11) else set())  # there, Python itself needs it


def test_rule_files_travel_with_the_code_that_names_them():
    answer = call("gpufleet.hardware", "known_profiles", {"mine": {"gpu": 1}})
    assert "unknown key 'gpu'" in answer["error"]  # reached only after the shipped profiles were read


@pytest.mark.skipif(sys.version_info < (3, 11), reason="it parses the admin's code too")
def test_the_quick_search_finds_every_import_of_ours(repository):
    for path in (repository / "src").rglob("*.py"):
        source = path.read_text()
        nodes = list(ast.walk(ast.parse(source)))
        modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        assert {name for name in modules if name.startswith("gpufleet")} <= set(bundle._imports(source)), path


@pytest.mark.parametrize("is_same_python", [True, False])
def test_only_the_same_python_runs_the_compiled_modules(monkeypatch, is_same_python):
    monkeypatch.setattr(bundle, "_compiled", marked_compile)
    if not is_same_python:
        monkeypatch.setattr(bundle, "MAGIC_NUMBER", b"\0\0\r\n")
    answer = call("gpufleet.common.words", "sentence", "Done")
    assert answer == {"result": "compiled" if is_same_python else "Done."}


def marked_compile(path):
    source = (bundle._SOURCE_ROOT / path).read_text()
    return marshal.dumps(compile(f"{source}\ndef sentence(text): return 'compiled'", path, "exec"))


def test_the_admins_pythonoptimize_does_not_reach_the_hosts():
    pack = "import sys; from gpufleet.admin import bundle; sys.stdout.buffer.write(bundle.program(*sys.argv[1:]))"
    argv = [sys.executable, "-B", "-OO", "-c", pack, "gpufleet.common.words", "printable"]
    (_, sources), compiled, _ = marshal.loads(subprocess.check_output(argv))
    assert b"Replace control characters" in zlib.decompress(sources)
    assert not compiled
