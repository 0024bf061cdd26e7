"""The parts of the search that need no runtime."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trtmatrix.checks.cuts.shrink import halve, thin_out
from trtmatrix.checks.cuts.trial import mentioned, same_error

ITEMS = tuple(range(100))
BUILD = "The build failed: the engine does not build: "
NO_TACTIC = BUILD + "Error Code 10: Could not find any implementation for node {}"


@settings(deadline=None)
@given(st.sets(st.sampled_from(ITEMS), min_size=1, max_size=4))
def test_shrinking_keeps_exactly_the_causes(causes):
    assert set(thin_out(halve(ITEMS, causes.issubset), causes.issubset)) == causes


def test_a_single_cause_takes_one_question_for_each_halving():
    for cause in ITEMS:
        asked = []
        assert halve(ITEMS, lambda part, c=cause, a=asked: a.append(part) or c in part) == (cause,)
        assert len(asked) <= 8


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (
            NO_TACTIC.format("{ForeignNode[/a/Add...head]}; and so on"),
            NO_TACTIC.format("stem + /b/Relu_3"),
            True,
        ),
        (NO_TACTIC.format("stem; Cuda Runtime"), BUILD + "Cuda Runtime", False),
        ("Inference crashed with SIGABRT.", "Inference crashed with SIGSEGV.", False),
        ("Inference crashed with SIGABRT.", "Loading crashed with SIGABRT.", False),
    ],
)
def test_errors_are_compared_by_their_cause(one, other, same):
    assert same_error(one, other, {"stem", "head"}) == same


def test_only_whole_names_count_as_mentioned():
    names = {"Conv_1", "Conv_12", "/a/Add", "Add", "Relu"}
    assert mentioned("node 'Conv_12' + /a/Add failed after Relu.", names) == {"Conv_12", "/a/Add", "Relu"}
