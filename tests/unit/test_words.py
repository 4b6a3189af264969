"""The shared formatters: counts, durations, tables and chart axes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.common.axes import round_ticks
from gpufleet.common.table import aligned
from gpufleet.common.units import duration
from gpufleet.common.words import counted, printable, sentence


def test_a_count_agrees_with_its_noun():
    assert [counted(number, "job") for number in (0, 1, 18239)] == ["0 jobs", "1 job", "18,239 jobs"]


def test_a_sentence_ends_once():
    assert [sentence(text) for text in ("It ran", "It ran.", "Did it run?")] == ["It ran.", "It ran.", "Did it run?"]


def test_control_characters_become_spaces():
    assert printable("Zoë\x1b[2J\nok") == "Zoë [2J ok"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-0.2, "0 s"), (119, "119 s"), (120, "2 min"), (7140, "119 min"), (7200, "2 h"), (172_800, "2 days")],
)
def test_a_duration_uses_the_largest_unit_that_fits_twice(seconds, text):
    assert duration(seconds) == text


def test_a_duration_can_have_decimals():
    assert duration(150, decimals=1) == "2.5 min"


def test_the_last_cell_of_a_row_and_an_empty_column_take_no_room():
    assert aligned([("a", "", "a long remark", ""), ("bbb", "", "x", "y")]) == ["a     a long remark", "bbb   x   y"]


def test_figures_are_aligned_to_the_right():
    assert aligned([("mode", "time"), ("cpu", "5")], right=[1]) == ["mode   time", "cpu       5"]


def test_a_cell_over_the_limit_is_whole_and_moves_no_other_row():
    rows = [("a", "x"), ("bb", "y"), ("c" * 9, "z")]
    assert aligned(rows, max_widths={0: 8}) == ["a    x", "bb   y", "ccccccccc   z"]


@settings(derandomize=True, max_examples=60)
@given(st.floats(-1e3, 1e6), st.floats(0, 1e12))
def test_a_few_ticks_cover_any_range(low, length):
    ticks = round_ticks(low, low + length)
    assert 3 <= len(ticks) <= 9
    assert ticks[0] <= low + 1e-6
    assert ticks[-1] >= (low + length) - 1e-6 * (1 + length)


def test_ticks_are_round():
    assert round_ticks(-3, 23.5) == [-5, 0, 5, 10, 15, 20, 25]
