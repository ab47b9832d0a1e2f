import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from uvdro._annotations import encode_annotations
from uvdro._inputs.groups import read_labels
from uvdro._solver.distances import RowDistances

VECTORS = np.random.default_rng(0).normal(size=(5, 3))
DISTANCES = cdist(VECTORS, VECTORS)


def encode_one(annotations, **options):
    (variable,) = encode_annotations(annotations, **options)
    return variable


@pytest.mark.parametrize(
    ("annotations", "kind"),
    [
        ([0.5, 1.5, 4.0], "numeric"),
        ([-1, 1, 1], "numeric"),
        ([True, False, True], "categorical"),
        ([True, None, False], "categorical"),
        (pd.Series([True, np.nan, False]), "categorical"),
        ([np.array(0.5), np.array(1.5), None], "numeric"),
        (["\udce9", "b", "c"], "text"),
        (pd.Series([True, None, False], dtype="boolean"), "categorical"),
        (pd.Categorical(["a", "b", "c"]), "categorical"),
        (pd.Series([3, 1, 2], dtype="category"), "categorical"),
        (pa.array(["a", "b", "c"]).dictionary_encode(), "categorical"),
        (["a", "b", "c"], "text"),
        (np.array(["a", "b", "c"]), "text"),
        (np.array(["a", "b", "c"], dtype=np.dtypes.StringDType()), "text"),
        (pd.Series(["a", None, "c"], dtype="string"), "text"),
        (pa.table({"note": ["a", None, "c"]}), "text"),
        ([["a", "b"], ["c"], []], "text"),
        (RowDistances(np.eye(3)), "precomputed"),
    ],
)
def test_auto_reads_each_dtype(annotations, kind):
    assert encode_one(annotations, n_rows=3).kind == kind


def test_no_annotations_give_no_variables():
    assert encode_annotations(None, n_rows=3) == []


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        np.asfortranarray,
        np.ndarray.tolist,
        list,
        pd.DataFrame,
        sparse.csr_matrix,
        sparse.coo_array,
        lambda vectors: pd.Series(list(vectors)),
        lambda vectors: {"embedding": vectors},
    ],
)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_vectors_give_the_same_distances_in_any_container(wrap, metric):
    distances = encode_one(wrap(VECTORS), metric=metric).distances.toarray()
    assert_allclose(distances, cdist(VECTORS, VECTORS, metric), atol=1e-12)


@pytest.mark.parametrize(
    "labels",
    [[7, 1, 7, 3], ["x", "y", "x", "z"], [0.5, 1.5, 0.5, 9], [1, "1", 1, 2.5]],
)
def test_categories_are_one_apart(labels):
    expected = [[a != b for b in labels] for a in labels]
    assert_array_equal(encode_one(labels, metric="categorical").distances.toarray(), expected)


def test_missing_labels_form_one_category():
    variable = encode_one(["a", None, np.nan, " ", pd.NA], metric="categorical")
    assert_array_equal(variable.missing, [False, True, True, True, True])
    assert_array_equal(variable.distances.toarray()[1], [1, 0, 0, 0, 0])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([101, 102, 905], "categorical"),
        ([101.0, 102.0, 905.0], "categorical"),
        ([101, None, 102, 905], "categorical"),
        (range(1, 21), "categorical"),
        ([10001 + k**3 for k in range(50)], "categorical"),
        ([0.0, 5.0, 10.0], "numeric"),
        ([0.5, 1, 90], "numeric"),
        ([-1, 1], "numeric"),
    ],
)
def test_repeated_whole_numbers_are_codes_unless_they_are_a_scale(values, kind):
    assert encode_one([*values] * 20).kind == kind
    assert encode_one([*values] * 20, metric="euclidean").kind == "numeric"


def test_many_integers_in_turn_are_a_quantity_but_many_codes_in_text_are_labels():
    assert encode_one([*range(20, 80)] * 20).kind == "numeric"
    assert encode_one([f"S-{k:03}" for k in range(60)] * 5).kind == "categorical"
    assert encode_one([f"S-{k:03}" for k in range(60)]).kind == "text"


def test_an_array_of_codes_is_read_as_its_frame_is():
    variables = encode_annotations(np.array([[101, 0], [102, 1], [905, 1]] * 20))
    assert [variable.kind for variable in variables] == ["categorical", "numeric"]


def test_mixed_columns_become_separate_variables():
    frame = pd.DataFrame(
        {
            "first": ["late", "early", "late"],
            "site": [4, 5, 6],
            "age": [30.0, 33.0, 30.0],
            "second": ["late", None, "very late"],
            "height": [0.0, 4.0, 0.0],
            "night": [True, False, False],
        }
    )
    variables = encode_annotations(frame, n_rows=3, metric={"site": "categorical"})
    assert [(variable.name, variable.kind) for variable in variables] == [
        ("first, second", "text"),
        ("site", "categorical"),
        ("age, height", "numeric"),
        ("night", "categorical"),
    ]
    assert_allclose(variables[2].distances.toarray()[0], [0, 5, 0])


def test_rows_of_mixed_tuples_keep_their_types():
    variables = encode_annotations([("wet road", 1.5, True), ("ice", 2.5, False)])
    assert [variable.kind for variable in variables] == ["text", "numeric", "categorical"]


@pytest.mark.parametrize(
    "annotations",
    [
        [0.0, None, 4.0, None],
        pd.array([0.0, None, 4.0, None], dtype="Float64"),
        np.ma.masked_invalid([0.0, np.nan, 4.0, np.nan]),
        [[0.0, 1.0], None, [4.0, 1.0], None],
    ],
)
def test_numbers_marked_missing_sit_together_apart_from_the_rest(annotations):
    variable = encode_one(annotations)
    assert_array_equal(variable.missing, [False, True, False, True])
    assert_allclose(variable.distances.toarray()[:2], [[0, 8**0.5, 4, 8**0.5], [8**0.5, 0] * 2])


@pytest.mark.parametrize(
    "wrap",
    [
        pa.array,
        lambda cells: pa.table({"x": cells}),
        pl.Series,
        lambda cells: pl.DataFrame({"x": cells}),
        lambda cells: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells))),
    ],
)
@pytest.mark.parametrize(
    "cells",
    [
        [1.5, None, 2.5, 4.0],
        [1, None, 0, 1],
        [True, None, False, True],
        ["dark", None, "torn", "darker"],
        [["dark", "dim"], None, ["torn"], []],
        [["dark", "dim"], ["torn", None], ["torn", "cut"], ["dim", "dark"]],
        [[1.0, 2.0], None, [3.0, 4.0], [0.0, 0.0]],
    ],
)
def test_polars_and_arrow_columns_read_as_lists_do(wrap, cells):
    found, expected = encode_one(wrap(cells)), encode_one(cells)
    assert found.kind == expected.kind
    assert_array_equal(found.missing, expected.missing)
    assert_allclose(found.distances.toarray(), expected.distances.toarray())


SITES = ["north", None, "south", "north"]


@pytest.mark.parametrize(
    "sites",
    [
        pa.table({"site": pa.array(SITES).dictionary_encode()}),
        pa.chunked_array([pa.array(SITES).dictionary_encode()]),
        pl.Series(SITES, dtype=pl.Categorical),
        np.ma.masked_array([False, True, True, False], mask=[0, 1, 0, 0]),
    ],
)
def test_a_null_among_categories_is_not_one_of_them(sites):
    variable = encode_one(sites)
    assert variable.kind == "categorical"
    assert_array_equal(variable.missing, [False, True, False, False])
    assert_array_equal(read_labels(sites)[1], [0, -1, 1, 0])


def test_nan_is_missing_where_the_note_is_missing_too():
    frame = pd.DataFrame({"note": ["a", None, "b"], "age": [1.0, np.nan, 2.0]})
    assert_array_equal(encode_annotations(frame)[1].missing, [False, True, False])
    with pytest.raises(ValueError, match=r"column 'age' has NaN.*row 1"):
        encode_annotations(frame.fillna({"note": "c"}))


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_precomputed_distances_pass_through(wrap):
    variable = encode_one(wrap(DISTANCES), metric="precomputed")
    assert_array_equal(variable.distances.toarray(), DISTANCES)


def test_a_distance_matrix_under_auto_is_refused():
    with pytest.raises(ValueError, match=r"RowDistances.*metric='precomputed'"):
        encode_one(DISTANCES)


def test_an_unused_embedder_is_pointed_out():
    with pytest.warns(UserWarning, match="embedder is ignored"):
        encode_one([0.5, 1.5], embedder="some-model")


@pytest.mark.parametrize(
    ("annotations", "options", "message"),
    [
        ([1.0, np.nan], {}, "annotations has NaN or infinite values, first in row 1"),
        ([1.0, np.inf], {}, "NaN or infinite"),
        (sparse.csr_array([[1.0], [np.nan]]), {}, "NaN or infinite"),
        (["a", "b"], {"n_rows": 3}, "has 2 rows, but there are 3"),
        ({"a": [1.0, 2.0], "b": [1.0]}, {}, "column 'b' has 1 rows"),
        ([], {}, "no rows"),
        (np.empty((2, 0)), {}, "no columns"),
        (pd.DataFrame(index=[0, 1]), {}, "no columns"),
        ("a note", {}, "is a str"),
        (iter(["a", "b"]), {}, "one entry for each row"),
        (np.zeros((2, 2, 2)), {}, r"shape \(2, 2, 2\)"),
        (["a", 3], {}, "row 1 holds 3"),
        ([[1.0], [1.0, 2.0]], {}, "different lengths"),
        ([1j, 2j], {}, "complex"),
        ([b"a", b"b"], {}, "bytes"),
        (pd.to_datetime(["2020", "2021"]), {}, "datetime64"),
        (["a", "b"], {"metric": "cosine"}, "needs real numbers"),
        (np.array(["1", "2"]), {"metric": "euclidean"}, "needs real numbers"),
        ([0.5, 1.5], {"metric": "text"}, "row 0 holds 0.5"),
        ([{}, {}], {"metric": "categorical"}, "cannot be read as categorical"),
        (["a"], {"metric": "jaccard"}, "annotation_metric must be one of"),
        ({"a": ["x"]}, {"metric": {"b": "text"}}, r"names \['b'\]"),
        ([["a", "b"], ["c"]], {"text_columns": "separate"}, "Pad the lists"),
        (["a"], {"text_columns": "both"}, "text_columns must be one of"),
        (["a"], {"replicate_distance": "max"}, "replicate_distance must be one of"),
        (["a"], {"embedder": 3}, "embedder=3 cannot embed"),
        (DISTANCES[:3], {"metric": "precomputed"}, r"uvdro\.RowDistances\(matrix"),
        (-DISTANCES, {"metric": "precomputed"}, "annotations is not a distance matrix"),
        (sparse.eye_array(2), {"metric": "precomputed"}, "must be dense"),
        (RowDistances(VECTORS), {"metric": "cosine"}, "would be ignored"),
    ],
)
def test_bad_input_is_named(annotations, options, message):
    with pytest.raises(ValueError, match=message):
        encode_annotations(annotations, **options)


def test_a_million_labels_need_no_matrix():
    labels = np.array(["north", "south", "east"])[np.arange(1_000_000) % 3]
    distances = encode_one(labels, metric="categorical").distances
    assert distances.mean() == pytest.approx(2 / 3)


def test_pandas_is_not_needed():
    script = (
        "import sys\n"
        "class Absent:\n"
        "    def find_spec(name, *_):\n"
        "        if name == 'pandas': raise ModuleNotFoundError(name)\n"
        "sys.meta_path.insert(0, Absent)\n"
        "from uvdro._annotations import encode_annotations\n"
        "columns = {'note': ['a', None], 'flag': [True, False], 'age': [1.5, None]}\n"
        "print(*[variable.kind for variable in encode_annotations(columns)])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.split() == ["text", "categorical", "numeric"], result.stderr
