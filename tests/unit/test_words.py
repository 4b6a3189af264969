from gpufleet.common.words import counted, sentence


def test_a_count_agrees_with_its_noun():
    assert [counted(number, "job") for number in (0, 1, 18239)] == ["0 jobs", "1 job", "18,239 jobs"]


def test_a_sentence_ends_once():
    assert [sentence(text) for text in ("It ran", "It ran.", "Did it run?")] == ["It ran.", "It ran.", "Did it run?"]
