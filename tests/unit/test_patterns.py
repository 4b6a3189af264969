"""A pattern that is compiled at its first use must not hide a mistake until a fault needs it."""

import re
import subprocess
import sys

import pytest

from gpufleet.common.patterns import on_first_use

COMPILE_ALL = """
import gc, importlib, sys
from gpufleet.common.patterns import _Uncompiled
for name in sys.argv[1:]:
    importlib.import_module(name)
print(len([each.groups for each in gc.get_objects() if type(each) is _Uncompiled]))
"""


def test_it_works_like_a_compiled_pattern():
    pattern = on_first_use("^(?P<word>a+)$", re.MULTILINE)
    assert pattern.findall("a\nb\naa") == ["a", "aa"]
    assert dict(pattern.groupindex) == {"word": 1}


def test_nothing_is_compiled_before_the_first_use():
    pattern = on_first_use("(")
    assert pattern.pattern == "("
    with pytest.raises(re.error):
        pattern.match("")


def test_every_such_pattern_of_ours_compiles(repository):
    source = repository / "src"
    users = [path for path in source.rglob("*.py") if "on_first_use" in path.read_text()]
    modules = [".".join(path.relative_to(source).with_suffix("").parts) for path in users]
    assert int(subprocess.check_output([sys.executable, "-c", COMPILE_ALL, *modules])) > len(modules)
