import gzip
import re

import pytest

from gpufleet.admin.inventory.inventory_files import odd_names, problems

HOSTS = "# 計算ノード\n[compute]\nn[1:2]\n"
IGNORED = re.compile(rb"^\.|^(group|host)_vars$|\.md$")
OURS = {"slurm_settings"}


@pytest.fixture
def problems_with(tmp_path):
    def find(name, content, parsed=("hosts.ini",), source=""):
        (tmp_path / "hosts.ini").write_text(HOSTS)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
        found = problems([str(tmp_path / source), "a1,a2"], [str(tmp_path / file) for file in parsed], IGNORED, OURS)
        return [problem.removeprefix(f"{tmp_path}/") for problem in found]

    return find


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("hosts.ini", HOSTS.encode("utf-8-sig"), ": begins with a byte-order mark"),
        ("hosts.ini", HOSTS.encode("utf-16"), ": is saved as UTF-16"),
        ("hosts.ini", gzip.compress(HOSTS.encode()), ": is compressed with gzip"),
        ("hosts.ini", b"\x1b[32mn1\x1b[0m\n", ": holds a terminal's colour codes"),
        ("hosts.ini", f"{HOSTS}root@head:~# \n".encode(), ": the last line is a shell's prompt"),
        ("hosts.ini", b"n1\n[all:vars]\nrack=left  # checked\n", ", line 3: Ansible reads the comment as"),
        ("hosts.ini", b"n1\n[all:vars]\nrack=left #checked\n", ", line 3: Ansible reads the comment as"),
        ("more.ini", b"[compute\n", ": Ansible's warning above says why"),
        ("group_vars/all/site.yml", "rack: 左\n".encode("cp932"), ", line 1: is not UTF-8"),
        ("host_vars/n1", "rack: left\n".encode("utf-16-le"), ": is saved as UTF-16"),
        ("host_vars/n1", b"slurm_settings: {A: 1}\n\nslurm_settings: {B: 1}\n", ", lines 1 and 3: slurm_settings is"),
        ("host_vars/n1", b"slurm_settings:\n  A: 1\n  A: 2\n", ", lines 2 and 3: A is given twice"),
        ("more.yml", b"gpu:\n  hosts: {n1: }\n  hosts: {n2: }\n", ", lines 2 and 3: hosts is given twice"),
        ("more.yml", b"all:\n  children:\n    a: {hosts: n1}\n    a: {hosts: n2}\n", ", lines 3 and 4: a is given"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_ansible_misreads_is_named(problems_with, name, content, cause):
    [problem] = problems_with(name, content)
    assert problem.startswith(name + cause)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("hosts.ini", HOSTS.replace("\n", "\r\n").encode()),
        ("hosts.ini", HOSTS.encode("cp932")),
        ("hosts.ini", b"n1 a=b # c\n[all:vars]\na=7 # c\nb='x # y' # c\nc=x#y\nd = #ops\n"),
        ("group_vars/all.yml", "rack: 左\r\n".encode("utf-8-sig")),
        ("group_vars/.all.yml.swp", b"\xff\xfe\0"),
        ("notes.md", HOSTS.encode("utf-16")),
        ("host_vars/n1", b"theirs: {a: 1, a: 2}\ntheirs: 3\nslurm_settings: {A: [1], A: [1]}\n"),
    ],
    ids=["crlf", "shift-jis-comment", "comments", "yaml-with-bom", "editors-file", "ignored", "harmless-repeats"],
)
def test_what_ansible_reads_rightly_or_ignores_passes(problems_with, name, content):
    assert problems_with(name, content) == []


def test_the_variables_beside_a_named_file_are_checked(problems_with):
    assert problems_with("group_vars/all.yml", "a: b".encode("utf-16"), source="hosts.ini")


def test_a_wide_space_in_a_hosts_name():
    [problem] = odd_names(["n1", "n2\N{IDEOGRAPHIC SPACE}rack=left"])
    assert problem.startswith(r"'n2\u3000rack=left': ")


def test_an_inventory_that_does_not_exist_is_named_even_beside_a_good_one(tmp_path):
    hosts, mistyped = tmp_path / "hosts.ini", tmp_path / "profile.yml"
    hosts.write_text(HOSTS)
    [problem] = problems([str(hosts), str(mistyped), "node1," * 1000], [str(hosts)], IGNORED)
    assert problem == f"{mistyped}: does not exist. Correct the name after -i, or in ansible.cfg."
