import gzip

import pytest

from gpufleet import inputs
from gpufleet.errors import UserError

TEXT = "first line\n二行目\n"


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode(),
        TEXT.rstrip().encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-16-be"),
        gzip.compress(TEXT.encode("utf-16"), mtime=0),
        TEXT.replace("first", "\x1b[1;31mfirst\x1b[0m").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "log").write_bytes(saved)
    assert inputs.read_text(tmp_path / "log") == TEXT


def test_a_stray_byte_costs_only_itself(tmp_path):
    (tmp_path / "log").write_bytes(b"a\xffb\nc\n")
    assert list(inputs.read_lines(tmp_path / "log")) == ["a\ufffdb", "c"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match="absent: cannot be read: No such file"):
        inputs.read_text(tmp_path / "absent")


def test_cut_off_gzip_is_refused(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(TEXT.encode() * 99)[:-9])
    with pytest.raises(UserError, match="log: the gzip data is cut off"):
        inputs.read_text(tmp_path / "log")


@pytest.mark.parametrize("limit", ["MAX_LINE_CHARACTERS", "MAX_TEXT_CHARACTERS"])
def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(inputs, limit, 8)
    (tmp_path / "log").write_text(TEXT)
    with pytest.raises(UserError, match="over 8 characters"):
        inputs.read_text(tmp_path / "log")
