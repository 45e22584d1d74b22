import pytest

from margrave.runtime.docstrings import substitute

SHARED = {
    "C": """
        C : float
            The penalty.
        """
}


def test_shared_text_takes_the_indentation_of_its_line():
    @substitute(SHARED, note="One.\nTwo.")
    class Model:
        """Summary, 100% {true}.

        %(C)s
        tol : float
            %(note)s
        """

    assert (
        Model.__doc__
        == "Summary, 100% {true}.\n\nC : float\n    The penalty.\ntol : float\n    One.\n    Two."
    )


def test_a_stripped_docstring_stays_empty():
    assert substitute(SHARED)(lambda: None).__doc__ is None


def test_a_misspelt_name_fails_at_once():
    with pytest.raises(KeyError, match="gamma"):

        @substitute(SHARED)
        def fit():
            """Summary.

            %(gamma)s
            """
