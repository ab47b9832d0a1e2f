from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def listings(tmp_path):
    """Lofts cost more than the model can know, and only the note says which they are."""
    rng = np.random.default_rng(0)
    n = 1500
    size, is_loft = rng.integers(20, 120, n), rng.random(n) < 0.08
    kinds = np.where(is_loft, "loft", rng.choice(["flat", "room", "studio"], n))
    frame = pd.DataFrame(
        {
            "id": np.arange(n),
            "size": size,
            "area": rng.choice(["north", "south", "<b>east</b>"], n),
            "listed": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "note": [f"a bright {kind} on street {k}" for k, kind in enumerate(kinds)],
            "price": (size + 30 * is_loft + 10 * rng.standard_normal(n)).round(1),
        }
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    return frame


@pytest.mark.parametrize("options", ["--text note", "", "--model trees", "--time listed"])
def test_the_failing_word_is_named(uvdro, listings, options):
    if "trees" in options:
        pytest.importorskip("lightgbm")
    result = uvdro.json(f"diagnose t.csv --target price {options}")
    (first,) = result["findings"]
    assert (first["name"], first["kind"]) == ('note has "loft"', "biased")
    assert first["n_rows"] == listings.note.str.contains("loft").sum()
    assert result["left_out"]["id"] == "looks like an id"


def test_the_groups_go_on_to_compare_and_the_report_keeps_text_as_text(uvdro, listings):
    listings["price"] += 40 * listings.area.str.contains("east") * (listings["size"] < 40)
    listings.assign(guess=listings["size"]).to_csv("t.csv", index=False)
    line = "diagnose t.csv --target price --predictions guess --output g.csv --report r.html"
    assert ' and area = "<b>east</b>"' in uvdro.json(line)["findings"][0]["name"]
    page = Path("r.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "&lt;b&gt;east" in page
    assert "data:image/png" in page
    grouped = pd.read_csv("g.csv")
    assert grouped.failing_group.nunique() == 3
    assert "guess" not in grouped
    assert grouped.price.tolist() == pytest.approx(listings.price.tolist())
    roles = uvdro.text("compare g.csv --target price --category failing_group --dry-run")
    assert "failing_group a category annotation" in roles
    assert "--category failing_group --exclude area" in uvdro.text(f"{line} --category area")
    assert "is an input" in uvdro.error("diagnose t.csv --target price --output t.csv")


def test_predictions_need_no_features(uvdro, listings):
    listings[["id", "note", "size", "price"]].to_csv("t.csv", index=False)
    result = uvdro.json("diagnose t.csv --target price --predictions size")
    assert [finding["name"] for finding in result["findings"]] == ['note has "loft"']
    line = "diagnose t.csv --target price --predictions size --exclude note"
    assert "nothing to diagnose" in uvdro.error(line)


def test_a_dry_run_shows_the_roles_and_stops(uvdro, listings):
    text = uvdro.text("diagnose t.csv --target price --dry-run --report r.html")
    assert "price the target" in text
    assert "The words of 'note' are searched" in text
    assert not Path("r.html").exists()


@pytest.mark.parametrize("columns", ["p_stay", "p_churn", "chance", "p_stay p_churn", "decided"])
def test_chances_and_decisions_are_matched_to_their_classes(uvdro, columns):
    rng = np.random.default_rng(0)
    stay, site = rng.choice([0.05, 0.95], 1200), rng.choice(list("abcdef"), 1200)
    stays = rng.random(1200) < np.where(site == "c", 0.5, stay)
    given = {"p_stay": stay, "p_churn": 1 - stay, "chance": stay}
    given["decided"] = np.where(stay > 0.5, "Stay", "Churn")
    table = {"y": np.where(stays, "stay", "churn"), "site": site}
    pd.DataFrame(table | {name: given[name] for name in columns.split()}).to_csv(
        "t.csv", index=False
    )
    for role in ("", "--category site"):
        result = uvdro.json(f"diagnose t.csv --target y --predictions {columns} {role}")
        assert [finding["name"] for finding in result["findings"]] == ['site = "c"']
        assert result["loss_name"] == ("error rate" if columns == "decided" else "log loss")
        assert result["loss"] < 0.5


def test_ratings_with_fractional_predictions_are_a_quantity(uvdro):
    rng = np.random.default_rng(0)
    stars, hours = rng.integers(1, 6, 600), 1000 * rng.random((2, 600))
    guess = stars + rng.standard_normal(600) * np.where(hours[0] > 800, 2, 0.3)
    pd.DataFrame({"stars": stars, "guess": guess, "a": hours[0], "b": hours[1]}).to_csv("t.csv")
    result = uvdro.json("diagnose t.csv --target stars --predictions guess --numeric a b")
    assert result["task"] == "regression"
    assert result["findings"][0]["name"] in {f"a >= {edge}" for edge in range(780, 830, 10)}
