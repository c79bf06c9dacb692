import pytest

from serve_app.prompt.json_reply import validator_of

WORDS = r"^(\w+\s?)+$"
SENTENCE = "The river rises somewhere on Harter Fell above Saltby"


@pytest.mark.parametrize(
    ("pattern", "fits", "does_not"),
    [
        (WORDS, SENTENCE, f"{SENTENCE}."),
        (r"\d{4}", "in 1207 AD", "in 120 AD"),
        (r"^(?!no)\w+$", "yes", "nothing"),
        (r"^\<b\>$", "<b>", "b"),
        ("a", 5, ""),
    ],
)
def test_a_pattern_is_checked_and_does_not_hang(pattern, fits, does_not):
    validator = validator_of({"pattern": pattern})
    assert validator.is_valid(fits)
    assert not validator.is_valid(does_not)


def test_nor_does_it_behind_a_reference_to_the_root():
    dialect = "http://json-schema.org/draft-07/schema#"
    validator = validator_of({"$schema": dialect, "pattern": WORDS, "items": {"$ref": "#"}})
    assert validator.is_valid([SENTENCE])
    assert not validator.is_valid([f"{SENTENCE}."])
