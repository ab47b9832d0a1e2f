from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

MARKUP = '<script>alert("$\\x$ 漢")</script>'


class Report(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("command", "phrases", "n_plots"),
    [
        (
            "fit --text note --category kind --output m.json --tune --l2 0 --folds 2",
            ["ERM beside UV-DRO", "Certified gap", "false", "Tuning"],
            4,
        ),
        (
            "compare --text note --category kind --baselines intercept --folds 2",
            ["Verdict: helps", "By group", "Intercept moved", "robust model is recommended"],
            2,
        ),
        ("audit --group kind --n-resamples 50 --reliability 0.95", ["Gap if measured twice"], 3),
        ("audit --group city kind --n-resamples 50", ["city & kind", "No noise was stated"], 3),
    ],
    ids=["fit", "compare", "audit", "audit without noise"],
)
def test_page_is_self_contained_and_shows_text_as_text(uvdro, patients, command, phrases, n_plots):
    patients["kind"] = np.where(patients.attrs["honest"], "plain", MARKUP)
    patients["note"] += MARKUP
    patients.rename(columns={"severity": "<i>y</i>"}).to_csv("data.csv", index=False)
    uvdro.text(f"{command} --target <i>y</i> --report report.html data.csv")
    report = Report("report.html")
    assert not {"script", "i", "link"} & set(report.tags)
    assert [link.partition(",")[0] for link in report.links] == ["data:image/png;base64"] * n_plots
    for phrase in [*phrases, MARKUP, "<i>y</i>", "What this does not mean"]:
        assert phrase in report.text
