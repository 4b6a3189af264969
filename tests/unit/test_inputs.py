import gzip
import io
import lzma
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.common import inputs
from gpufleet.errors import UserError

TEXT = "first line\n二行目です\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("inputs") / "file"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def lines_of(path):
    return list(inputs.read_lines(path))


FORMS = {
    "plain": TEXT.encode(),
    "no last line end": TEXT.rstrip().encode(),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "gzip": gzip.compress(TEXT.encode("utf-16"), mtime=0),
    "colours": TEXT.replace("first", "\x1b[1;31mfirst\x1b(B\x1b[m\x1b[K").encode(),
    "window title": f"\x1b]0;root@a1: ~\a{TEXT}".encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_reads_the_same_however_it_was_saved(saved, form):
    assert inputs.read_text(saved(FORMS[form])) == TEXT
    assert lines_of(saved(FORMS[form])) == TEXT.splitlines()


class Trickle(io.RawIOBase):
    """A pipe whose writer is slow."""

    def __init__(self, content):
        self.content = io.BytesIO(content)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[:1])


@pytest.mark.parametrize("form", ["plain", "utf-16-le", "gzip"])
def test_a_dash_is_standard_input_however_slowly_it_comes(monkeypatch, form):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Trickle(FORMS[form]))))
    assert lines_of("-") == TEXT.splitlines()


def test_a_closed_standard_input_is_named(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(UserError, match="standard input is closed"):
        lines_of("-")


@given(
    st.lists(st.text("aZ9 #$é設ジ😀\t").filter(lambda line: line not in ("$", "$ "))), st.sampled_from(["\n", "\r\n"])
)
def test_any_text_survives_being_saved(saved, lines, end):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert lines_of(saved(gzip.compress("".join(line + end for line in lines).encode(encoding)))) == lines


@given(st.sampled_from([b"", b"\xff\xfe", b"\xff\xfe\0\0", b"\x1f\x8b", b"\x1b["]), st.binary())
def test_any_bytes_give_printable_text_or_a_message(saved, start, rest):
    path = saved(start + rest)
    for read in (inputs.read_text, inputs.read_lines):
        message = str(path)
        try:
            "".join(read(path)).encode()
        except UserError as error:
            message = str(error)
        assert message.startswith(str(path))


def test_a_stray_byte_in_a_log_costs_only_itself(saved):
    assert lines_of(saved(b"a\xffb\nc\n")) == ["a\ufffdb", "c"]


@pytest.mark.parametrize("encoding", ["cp932", "euc_jp"])
def test_a_log_in_another_encoding_keeps_its_ascii(saved, encoding):
    [line] = lines_of(saved("12月 25 a1 kernel: NVRM: Xid (PCI:0000:3b:00): 79\n".encode(encoding)))
    assert line.startswith("12\ufffd")
    assert line.endswith(" 25 a1 kernel: NVRM: Xid (PCI:0000:3b:00): 79")


@pytest.mark.parametrize("zeros", [4, 4097, 100_001])
def test_a_log_that_was_truncated_while_open_is_read_after_its_zeros(saved, zeros):
    assert lines_of(saved("\0" * zeros + TEXT)) == TEXT.splitlines()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_byte_order_mark_after_zeros_is_only_stray_bytes(saved, encoding):
    assert lines_of(saved(b"\0" * 4 + "".encode(encoding) + b"\nXid 79\n"))[-1] == "Xid 79"


def test_settings_that_a_crash_left_as_zeros_do_not_read_as_empty(saved):
    assert inputs.read_text(saved("\0" * 5)) == "\0" * 5 + "\n"


@given(st.lists(st.sampled_from(["", "a", "設定", "\x1b[31mred\x1b[m", "\0\0b", "$ "])), st.integers(1, 9))
def test_lines_are_the_same_wherever_a_block_ends(saved, lines, more):
    cleaned = {"\x1b[31mred\x1b[m": "red", "\0\0b": "b", "$ ": ""}
    lines = ["x" * (2**16 - more), *lines]
    assert lines_of(saved("\r\n".join([*lines, ""]))) == [cleaned.get(line, line) for line in lines]


def test_the_lines_before_an_endless_one_are_delivered(saved, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_LINE_CHARACTERS", 8)
    lines = inputs.read_lines(saved("first\n" + "x" * 2**17))
    assert next(lines) == "first"
    with pytest.raises(UserError, match="over 8 characters"):
        next(lines)


def test_logs_that_were_joined_or_cut_by_a_crash_keep_their_lines(saved):
    assert lines_of(saved("\ufeffone\n\ufefftwo\n\0\0\0\0three\n")) == ["one", "two", "three"]


@pytest.mark.parametrize("text", ["# 設定です\na: 1\n", "a: '1' # 設定です\n", "; 設定です\n"])
def test_a_comment_in_settings_may_be_shift_jis(saved, text):
    assert inputs.read_text(saved(text.encode("cp932"))).startswith(text.partition("設")[0] + "\ufffd")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: café\n".encode("cp1252"), "line 2: is not UTF-8"),
        ("a: 'x # 設定'\n".encode("cp932"), "line 1: is not UTF-8"),
        ("a: 1\nb: caf\ufffd\n".encode("utf-16"), "line 2: is not UTF-8"),
        ("a:\n\N{IDEOGRAPHIC SPACE}b: 1\n", "line 2: holds a no-break space, or a full-width"),
        ("a: 1\nb:\N{NO-BREAK SPACE}2\n", "line 2: holds a no-break space"),
        ("puts\N{NO-BREAK SPACE}stderr\n", "line 1: holds a no-break space"),
        ("gpus\N{FULLWIDTH COLON}8\n", "line 1: holds .* a full-width space or colon"),
        ("[root@a1 ~]# cat x\na: 1\n", "first line is a shell's prompt"),
        ("(venv) me@a1:~/site$ cat x\na: 1\n", "first line is a shell's prompt"),
        ("a: 1\nme@laptop site % \n", "last line is a shell's prompt"),
        ("```yaml\na: 1\n```\n", "code fence"),
        (lzma.compress(b"a: 1\n", preset=0), "compressed with xz. Unpack it with xzcat"),
        (gzip.compress(TEXT.encode() * 99, mtime=0)[:-9], "the gzip data is cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_settings_that_could_be_misread_are_refused(saved, content, message):
    with pytest.raises(UserError, match=f"file.*{message}"):
        inputs.read_text(saved(content))


@pytest.mark.parametrize("text", ["me@a1 ansible_port=22 # spare\n", "help: |\n  $ module load nccl\n"])
def test_what_only_resembles_a_prompt_is_kept(saved, text):
    assert inputs.read_text(saved(text)) == text


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match="absent: cannot be read: No such file"):
        inputs.read_text(tmp_path / "absent")


@pytest.mark.parametrize(
    ("limit", "read"), [("MAX_LINE_CHARACTERS", lines_of), ("MAX_TEXT_CHARACTERS", inputs.read_text)]
)
def test_endless_input_is_refused(monkeypatch, limit, read):
    monkeypatch.setattr(inputs, limit, 8)
    with pytest.raises(UserError, match="over 8 characters"):
        read("/dev/zero")


def test_a_gzip_bomb_is_refused_before_its_first_line(saved):
    with pytest.raises(UserError, match="unpacks to over 500 times its size"):
        next(inputs.read_lines(saved(gzip.compress(b"\n" * 2**20) * 1000)))


def test_one_message_repeated_for_ever_is_no_bomb(saved):
    line = "NVRM: Xid (PCI:0000:3b:00): 13, Graphics Exception"
    assert set(inputs.read_lines(saved(gzip.compress(f"{line}\n".encode() * 170_000)))) == {line}


@pytest.mark.parametrize("end", ["```", "$ ", "root@head:~# ", "[ops@head logs]$", "PS C:\\Users\\ops> "])
def test_the_end_of_a_paste_is_a_blank_line(end, tmp_path):
    (tmp_path / "pasted").write_text(f"$ sacct\n#\nGPU 90%\n{end}\n")
    assert lines_of(tmp_path / "pasted") == ["$ sacct", "#", "GPU 90%", ""]
