"""Labels that look alike."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph import InputError
from foregraph.tables.spelling import lookalikes, unseen_labels


@pytest.mark.parametrize(
    "labels",
    [["URBAN", "Urban"], ["01", "1", "1.0"], ["New  York", "New York"], ["Cafe\u0301", "Café."]],
)
def test_lookalikes_are_grouped(labels):
    assert lookalikes([*labels, "other", None, labels[0]]) == [labels]


def test_different_codes_do_not_look_alike():
    assert not lookalikes(["1.1", "1.10", "-1", "1", "10", "0"])


@given(st.lists(st.text("xXy01. ", max_size=3)))
def test_groups_do_not_depend_on_order(labels):
    assert lookalikes(labels) == lookalikes(labels[::-1])


def test_a_new_spelling_is_refused_unless_the_model_tells_cases_apart():
    assert unseen_labels(["aa", "AA"], ["AA", "Aa"], "gene") == ["aa"]
    with pytest.raises(InputError, match="'Urban' was spelt 'urban'"):
        unseen_labels(["Urban"], ["rural", "urban"], "setting")
