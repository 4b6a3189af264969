import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.admin.yaml_files import read_yaml
from gpufleet.common.structured import MAX_DEPTH, first_json, read_json
from gpufleet.errors import UserError

WORDS = st.text("abc 設定:#-'", max_size=5)
DOCUMENTS = st.recursive(
    st.none() | st.integers() | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=8
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("structured") / "file"

    def save(text):
        path.write_text(text, encoding="utf-16")
        return path

    return save


def nested(depth):
    return "[" * depth + "]" * depth


@given(DOCUMENTS)
def test_any_document_reads_back(saved, document):
    path = saved(json.dumps(document, ensure_ascii=False))
    assert read_json(path) == read_yaml(path) == document


@pytest.mark.parametrize("read", [read_json, read_yaml])
def test_nesting_is_allowed_up_to_the_limit_and_no_further(saved, read):
    assert read(saved(nested(MAX_DEPTH))) == json.loads(nested(MAX_DEPTH))
    for depth in (MAX_DEPTH + 1, 200_000):
        with pytest.raises((UserError, ValueError), match=r"nested over 100 levels|maximum nesting depth"):
            read(saved(nested(depth)))


@pytest.mark.parametrize(("text", "message"), [('{"a": {"b": 1, "b": 2}}', "'b' is given twice"), (" \n", "empty")])
def test_json_that_could_be_misread_is_refused(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_json(saved(text))


def test_what_follows_a_tools_json_is_left_aside():
    assert first_json('{"a": 1}\n[root@a1 ~]#') == {"a": 1}


LAUGHS = "a0: &a0 [lol]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("79: a\n13: b\n79: c\n", "lines 1 and 3: 79 is given twice"),
        ("- a: {b: 1, b: 1}\n", "lines 1 and 1: b is given twice"),
        ("a:\n  <<: {b: 1, b: 2}\n", "b is given twice"),
        (f"a: &a {nested(60)}\nb: {'[' * 60}*a{']' * 60}\n", "nested over 100 levels"),
        ("a:\n\tb: 1\n", "line 2: not valid YAML.*holds a tab"),
        ("a: 1\n---\nb: 2\n", "line 2: not valid YAML"),
        ("a: &a [*a]\n", "inside its own anchor"),
        ("a: !!python/name:os.system\n", "line 1: not valid YAML"),
        (LAUGHS, "its aliases make it over 4,194,304 characters"),
        ("#" * 2**22 + "\n", "over 4,194,304 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(UserError, match=f"file.*{message}"):
        read_yaml(saved(text))


def test_merged_anchors_may_be_overridden(saved):
    assert read_yaml(saved("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\n"))["b"] == {"x": 1, "y": 3}
