import json

import pytest

from uvdro._results import Estimate, Figure, Result, Section, Summary, TextTable, format_number

MARKUP = "<script>$x$</script>"


class Example(Result):
    def _summarize(self):
        figure = Figure("line", lambda ax: ax.plot([1, 2]), MARKUP)
        sections = [
            Section("Table", [TextTable([["name", "loss"], [MARKUP, "1.50"]]), figure]),
            Section("Small print", ["Only on the page."], is_detail=True),
        ]
        frames = {"rows": [{"loss": float("nan")}]}
        return Summary(MARKUP, ["The finding."], sections, {"n": 1}, frames)


@pytest.mark.parametrize(
    ("value", "text"),
    [(3.63e-5, "0.0000363"), (1.5, "1.50"), (12345.6, "12,346"), (0.9996, "1.00"), (-0.0, "0")],
)
def test_numbers_read_as_a_person_writes_them(value, text):
    assert format_number(value) == text


def test_an_estimate_shows_its_interval():
    assert f"{Estimate(0.5, 1e-5, 2)}" == "0.500 [0.0000100, 2.00]"


def test_one_summary_gives_every_view():
    result = Example()
    assert str(result).startswith("The finding.\n\nTable\nname")
    assert "Only on the page" not in str(result)
    for html in (result.to_html(), result._repr_html_()):
        assert ("<script>" in html, html.count("<img"), "Only on" in html) == (False, 1, True)
    assert json.loads(result.to_json()) == {"n": 1, "rows": [{"loss": None}]}
    assert list(result.to_frame()) == ["loss"]


def test_a_plot_is_chosen_by_name():
    from matplotlib.figure import Figure as Canvas

    assert len(Example().plot("line", ax=Canvas().subplots()).lines) == 1
    with pytest.raises(ValueError, match="kind must be one of 'line'"):
        Example().plot("bars")
