from itertools import pairwise

from hypothesis import strategies as st


def splits(whole):
    """Ways to cut bytes or text into pieces that are not empty."""
    cuts = st.sets(st.integers(0, len(whole))) | st.just(range(len(whole)))
    return cuts.map(lambda at: [whole[a:b] for a, b in pairwise(sorted({0, *at, len(whole)}))])
