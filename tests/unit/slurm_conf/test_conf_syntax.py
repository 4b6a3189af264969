import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.errors import UserError
from gpufleet.slurm.conf.meaning import meaning_of
from gpufleet.slurm.conf.model import FILE_NAMES, conf_of, parse
from gpufleet.slurm.conf.syntax import lines

PIECES = [
    *(
        "NodeName=",
        "PartitionName=",
        "NodeSet=",
        "Name=",
        "SwitchName=",
        "DEFAULT",
        "Nodes=",
        "CPUs=",
        "File=",
        "Port=",
    ),
    *("Gres=gpu", "MaxTime=", "SlurmdDebug=", "RealMemory=", "n[1-2]", "0", "09", "²", '"', "\\", "#", "[", " ", "\n"),
]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("KillWait = 5 # seconds", {"killwait": "5"}),
        ("KillWait=5\r\nKILLWAIT=6\r\n", {"killwait": "6"}),
        ("MailDomain=a\\#b", {"maildomain": "a#b"}),
        ('MailProg="/bin/a b"', {"mailprog": "/bin/a b"}),
        ("DebugFlags=Gres,\\  # why\nSteps", {"debugflags": "Gres,Steps"}),
        ("# KillWait=5 \\\nWaitTime=1", {"waittime": "1"}),
        ("DebugFlags+=Gres", {"debugflags": "Gres"}),
        ("SlurmctldHost=a\nSlurmctldHost=b", {"slurmctldhost": "a\nb"}),
        ("CryptoType=crypto/munge", {"credtype": "cred/munge"}),
        ("CredType=cred/none\nCryptoType=crypto/munge", {"credtype": "cred/none"}),
    ],
)
def test_lines_are_read_as_slurm_reads_them(text, settings):
    assert parse(text).settings == settings


def test_default_lines_add_up_and_apply_to_later_lines_only():
    conf = parse("NodeName=a\nNodeName=DEFAULT Weight=2 TmpDisk=5\nNodeName=b\nnodename=default Weight=3\nNodeName=c")
    assert conf.nodes == {"a": {}, "b": {"weight": "2", "tmpdisk": "5"}, "c": {"weight": "3", "tmpdisk": "5"}}


def test_an_older_name_loses_even_to_a_default_line_except_for_features():
    conf = parse("NodeName=DEFAULT CPUs=8 Features=x\nNodeName=a Procs=4 Feature=y")
    assert conf.nodes["a"] == {"cpus": "8", "features": "y"}


def test_a_partition_does_not_inherit_every_key():
    conf = parse("PartitionName=DEFAULT ExclusiveUser=YES Hidden=YES\nPartitionName=p")
    assert conf.partitions == {"p": {"hidden": "YES"}}


def test_each_node_gets_its_own_address_and_port():
    nodes = parse("NodeName=n[1-3] NodeAddr=x,x,y Port=7001-7003").nodes
    assert [(node["nodeaddr"], node["port"]) for node in nodes.values()] == [
        ("x", "7001"),
        ("x", "7002"),
        ("y", "7003"),
    ]


def test_an_include_stands_in_its_place_and_knows_the_clusters_name():
    files = {"big.conf": "\nNodeName=a"}
    text = "ClusterName=BIG\nNodeName=DEFAULT Weight=2\nINCLUDE %c.conf"
    found = list(lines(text, "main", lambda _, name: (name, files[name])))
    assert (str(found[-1]), conf_of(found).nodes) == ("big.conf, line 2", {"a": {"weight": "2"}})


def test_files_that_include_each_other_are_refused():
    with pytest.raises(UserError, match="a, line 1: the files include each other"):
        list(lines("Include a", "a", lambda _, name: (name, "Include a")))


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_has_a_meaning_or_a_clear_error(text):
    with contextlib.suppress(UserError):
        files = dict.fromkeys(FILE_NAMES, text)
        assert meaning_of(files) == meaning_of(dict.fromkeys(files, f"# note\n\n{text}"))
