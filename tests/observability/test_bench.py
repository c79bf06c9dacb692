import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import servers
from benchmarks.corpus import Corpus
from benchmarks.levels import highest_held
from benchmarks.tally import Broken, Reader, Tally
from benchmarks.targets import Target


def tokens(*numbers, late_ms=0):
    written = time.monotonic_ns() // 1000 - late_ms * 1000
    return "".join(f"é{number}:{written} " for number in numbers)


@given(st.integers(1, 40))
def test_tokens_are_counted_wherever_the_text_is_cut(size):
    tally, text = Tally(), tokens(*range(12)).strip()
    reader = Reader(tally, "é")
    for start in range(0, len(text), size):
        reader.feed(text[start : start + size])
    reader.finish(12)
    assert (len(tally.first_ms), len(tally.delay_ms)) == (1, 12)


@pytest.mark.parametrize("text", [tokens(0, 2, 1), tokens(0, 1), tokens(0, 1, 1, 2), "0:1 1:1 2:1"])
def test_a_wrong_answer_is_noticed(text):
    reader = Reader(Tally(), "é")
    with pytest.raises(Broken):
        reader.feed(text)
        reader.finish(3)


def test_a_level_is_lost_once_too_many_tokens_are_late():
    tally = Tally()
    Reader(tally).feed(tokens(*range(20), late_ms=101))
    assert tally.is_lost(answers=10, tokens=100)
    assert not tally.is_lost(answers=20, tokens=100)


async def test_a_search_ends_just_below_what_the_server_holds():
    chance = random.Random(0)
    for most in (0, 1, 2, *chance.sample(range(3000), 50)):

        async def holds(streams, most=most):
            return streams <= most

        assert most / 1.1 <= await highest_held(holds, chance.randint(1, 999), 1.1, 60) <= most
        assert most / 1.25 - 1 <= await highest_held(holds, 3000, 1.1, seconds=0) <= most


def test_a_row_with_failures_meets_no_target():
    target = Target("", "answers_per_s", "ours", "theirs", 1.5)
    theirs = {"theirs": {"answers_per_s": 100}}
    assert target.verdict(theirs | {"ours": {"answers_per_s": 150}}) == "met"
    assert target.verdict(theirs | {"ours": {"answers_per_s": 149}}) == "missed"
    assert target.verdict(theirs | {"ours": {"answers_per_s": 900, "failures": 1}}) == "missed"
    assert target.verdict({"ours": {"answers_per_s": 150}}) == "not measured"


def test_the_corpus_is_seeded_and_its_questions_all_differ():
    assert Corpus(50).passages() == Corpus(50).passages() != Corpus(50, seed=1).passages()
    assert len(set(Corpus(10_000).questions())) == 30_000


@pytest.mark.integration
@pytest.mark.parametrize("flags", [{}, {"whole": True}, {"wide": True, "prompt_kb": 100}])
def test_the_load_reads_the_mock_through_the_relay(flags):
    with servers.mock_model() as model_url, servers.relay(model_url) as relay:
        [level] = relay.load(streams=3, tokens=5, ramp_s=0, tries=1, **flags)
    assert (level["answers"], level["first_failure"]) == (6, None)
