import pytest
from hypothesis import given
from hypothesis import strategies as st

from boneage.clinical.patients import is_placeholder, names_agree


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("García^José", "GARCIA^JOSE^^"),
        ("O'Brien^Mary-Jane", "OBRIEN^MARY JANE"),
        ("Wałęsa-Søby^Zoë", "WALESA SOBY^ZOE"),
        ("Smith^John^Paul", "Smith^John"),
        ("Smith^John P.", "Smith^John Q"),
        ("Smith^John Paul", "Smith^J"),
        ("Smith, John", "SMITH^JOHN^A"),
        ("Smith John", "Smith^John"),
        ("Yamada^Tarou=山田^太郎", "=山田^太郎"),
        ("Yamada^Tarou=山田^太郎", "山田^太郎"),
        ("", "^^"),
    ],
)
def test_one_childs_names(one, other):
    assert names_agree(one, other)
    assert names_agree(other, one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Smith^John", "Smith^Joan"),
        ("Smith^Jo", "Smith^John"),
        ("Smith^John", "Smyth^John"),
        ("Smith^John", "John^Smith"),
        ("Silva^Maria Clara", "Silva^Maria Eduarda"),
        ("Smith^Twin A", "Smith^Twin B"),
        ("Smith^Baby Boy 1", "Smith^Baby Boy 2"),
        ("Smith", "Smith^John"),
        ("", "Smith^John"),
        ("王^伟", "王^伟明"),
        ("Ito^Ken=伊藤^健", "Ito^Ken=伊東^賢"),
        ("サトウ^カイ", "サトウ^ガイ"),
    ],
)
def test_names_that_may_be_two_childrens(one, other):
    assert not names_agree(one, other)
    assert not names_agree(other, one)


@given(st.text(max_size=30), st.text(max_size=30))
def test_any_name_agrees_with_itself_and_the_order_does_not_matter(one, other):
    assert names_agree(one, one)
    assert names_agree(one, other) == names_agree(other, one)


def test_placeholder_ids():
    assert all(
        map(is_placeholder, ["", "0", "000-000", "UNKNOWN", "n/a", "Anonymous", "999999", "-"])
    )
    assert not any(map(is_placeholder, ["1", "007", "ANON0042", "NA-17", "99"]))
