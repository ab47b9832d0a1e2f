import sys
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline

from uvdro._annotations import encode_annotations
from uvdro._annotations.cache import EmbeddingCache
from uvdro._annotations.embedders import NGRAM_RANGE, embed

WORDS = {"north": [0, 5], "east": [2, 0], "diagonal": [1, 1]}
NOTES = ["upside down", "turned upside down", "cut in half", "cut off"]


def look_up(notes):
    return [WORDS.get(note, [0, 0]) for note in notes]


def distances_of(annotations, **options):
    (variable,) = encode_annotations(annotations, **options)
    return variable.distances.toarray()


def test_the_default_is_sparse_character_tfidf():
    reference = TfidfVectorizer(analyzer="char_wb", ngram_range=NGRAM_RANGE, sublinear_tf=True)
    vectors = reference.fit_transform(NOTES).toarray()
    assert_allclose(distances_of(NOTES), cdist(vectors, vectors, "cosine"), atol=1e-12)
    assert sparse.issparse(embed(NOTES, None))


@pytest.mark.parametrize(
    "notes",
    [
        ["rotated", "rotatd", "erased"],
        ["图像被旋转了", "旋转过的数字", "下半部分被擦掉"],
        ["перевёрнуто", "ПЕРЕВЁРНУТАЯ цифра", "стёрто"],
        ["الصورة مقلوبة", "مقلوب", "نصف ممحو"],
        ["🙃", "🙃 ?", "✂"],
    ],
)
def test_the_default_finds_the_similar_note_in_any_script(notes):
    distances = distances_of(notes)
    assert distances[0, 1] < distances[0, 2] - 0.02


def test_case_and_unicode_form_do_not_matter():
    assert not distances_of(["Café fermé", " CAFE\u0301 FERME\u0301 "]).any()


def test_row_order_and_repeats_do_not_change_a_distance():
    rows = [3, 0, 0, 2, 1, 0]
    assert_array_equal(
        distances_of([NOTES[i] for i in rows]), distances_of(NOTES)[np.ix_(rows, rows)]
    )


def test_replicates_combine_by_their_mean_embedding_or_mean_distance():
    notes = [["north", "east"], ["diagonal"], ["east", "north"], ["north"]]
    by_embedding = distances_of(notes, embedder=look_up)
    by_distance = distances_of(notes, embedder=look_up, replicate_distance="mean_distance")
    assert_allclose(by_embedding[0], [0, 0, 0, 1 - 0.5**0.5], atol=1e-12)
    assert_allclose(by_distance[0], [0, 1 - 0.5**0.5, 0, 0.5], atol=1e-12)


@pytest.mark.parametrize(
    "annotations",
    [
        [["a b", "c"], ["c", None], ["d", ""]],
        np.array([["a b", "c"], ["c", ""], ["d", ""]]),
        pd.DataFrame({"x": ["a b", None, "d"], "y": ["c", "c", np.nan], "z": np.nan}),
        pd.Series([("c", "a b"), "c", ["d"]]),
    ],
)
def test_every_layout_of_replicates_agrees(annotations):
    assert_array_equal(distances_of(annotations), distances_of([["a b", "c"], ["c"], ["d"]]))


def test_text_columns_can_be_separate_variables():
    frame = pd.DataFrame({"weather": ["rain", "rain"], "road": ["gravel", "ice"]})
    weather, road = encode_annotations(frame, text_columns="separate")
    assert (weather.distances.toarray()[0, 1], road.distances.toarray()[0, 1]) == pytest.approx(
        (0, 1)
    )


def test_a_column_of_lists_is_one_variable_under_its_name():
    column = pd.Series([["a", "b"], ["c", "d"]], name="why")
    assert [v.name for v in encode_annotations(column, text_columns="separate")] == ["why"]


@pytest.mark.parametrize("replicate_distance", ["mean_embedding", "mean_distance"])
@pytest.mark.parametrize("unknown", [[0, 0], [np.nan, np.nan], np.nan, None])
def test_empty_missing_and_unknown_notes_form_one_group(unknown, replicate_distance):
    (variable,) = encode_annotations(
        ["north", ["north", "qwerty"], "qwerty", "", " ", None, np.nan, pd.NA, []],
        embedder=lambda notes: [WORDS.get(note, unknown) for note in notes],
        replicate_distance=replicate_distance,
    )
    missing = np.arange(9) >= 2
    assert_array_equal(variable.missing, missing)
    assert_allclose(variable.distances.toarray(), missing[:, None] != missing, atol=1e-12)


def in_a_cone(notes):
    """Like e5: any two notes are 0.1 apart."""
    return [[3, *(note == known for known in NOTES)] for note in notes]


@pytest.mark.parametrize("replicate_distance", ["mean_embedding", "mean_distance"])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_a_missing_note_is_as_far_as_a_different_one_under_a_narrow_embedder(
    layout, replicate_distance
):
    distances = distances_of(
        [*NOTES, None, ""],
        embedder=lambda notes: layout(np.array(in_a_cone(notes))),
        replicate_distance=replicate_distance,
    )
    which = np.minimum(np.arange(6), 4)
    assert_allclose(distances, 0.1 * (which[:, None] != which), atol=1e-12)


def test_weights_place_a_missing_note_as_copies_do():
    notes, weights = np.array([*NOTES, None]), np.array([3, 0, 1, 2, 1])
    rows = np.repeat(np.arange(5), weights)
    assert_allclose(
        distances_of(notes, embedder=in_a_cone, weights=weights)[np.ix_(rows, rows)],
        distances_of(notes[rows], embedder=in_a_cone),
        atol=1e-12,
    )


def test_a_missing_note_stays_at_one_under_the_default_and_under_a_wide_embedder():
    assert_allclose(distances_of(["rotated", "rotated a", None])[2], [1, 1, 0])
    assert_allclose(distances_of(["north"] * 9 + ["east", None], embedder=look_up)[-1, :-1], 1)


@pytest.mark.parametrize("n_prompt", [0, 8])
def test_a_long_note_is_read_to_its_end(named_model, n_prompt):
    named_model.prompts, named_model.default_prompt_name = {"ask": "p " * n_prompt}, "ask"
    notes = ["a " * 10 + "b", "a " * 10 + "c", "a. " * 60 + "b", "a. " * 60 + "c"]
    for embedder in (named_model.name, named_model, named_model.encode):
        assert (distances_of(notes, embedder=embedder)[[0, 2], [1, 3]] > 1e-5).all()
    assert max(len(piece.split()) for piece in named_model.seen) <= 12 - n_prompt


def test_a_prompt_that_leaves_no_room_is_refused(named_model):
    named_model.prompts, named_model.default_prompt_name = {"ask": "p " * 12}, "ask"
    with pytest.raises(ValueError, match="prompt of embedder takes all the tokens"):
        distances_of(NOTES, embedder=named_model)


def test_notes_can_be_read_without_being_embedded(named_model):
    notes = [["a", " b"], [""], None]
    (variable,) = encode_annotations(notes, embedder=named_model.name, embed_notes=False)
    assert variable.values.tolist() == [("a", "b"), (), ()]
    assert_array_equal(variable.missing, [False, True, True])
    assert named_model.seen == []


def test_wholly_blank_notes_give_zero_distances():
    assert not distances_of(["", None]).any()


@pytest.mark.parametrize(
    "embedder",
    [
        TfidfVectorizer(),
        HashingVectorizer(n_features=256),
        make_pipeline(CountVectorizer(), TruncatedSVD(3, random_state=0)),
        SimpleNamespace(encode=CountVectorizer().fit(NOTES).transform),
    ],
)
def test_transformers_embed_and_are_left_unfitted(embedder):
    distances = distances_of(NOTES, embedder=embedder)
    assert distances[0, 1] < 0.5 < distances[0, 2]
    assert not hasattr(embedder, "vocabulary_")


def test_a_fitted_transformer_keeps_its_vocabulary():
    (variable,) = encode_annotations(NOTES, embedder=CountVectorizer().fit(["cut"]))
    assert_array_equal(variable.missing, [True, True, False, False])


@pytest.mark.parametrize(
    "embedder", [lambda notes: np.ones(3), lambda notes: np.ones((1, 3)), lambda notes: notes]
)
def test_a_wrong_output_explains_the_contract(embedder):
    with pytest.raises(ValueError, match="one vector for each"):
        distances_of(NOTES, embedder=embedder)


def test_a_folder_that_holds_no_model_is_named(tmp_path, monkeypatch):
    def refuse(name):
        raise OSError(f"no config in {name}")

    library = SimpleNamespace(SentenceTransformer=refuse)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    with pytest.raises(ValueError, match=r"could not be loaded.*no config"):
        distances_of(NOTES, embedder=tmp_path)


def test_a_named_model_embeds_each_string_once_across_fits(named_model):
    distances_of(["north", "east", "north"], embedder=named_model.name)
    distances = distances_of(["up", "north"], embedder=named_model.name)
    assert sorted(named_model.seen) == ["east", "north", "up"]
    assert distances[0, 1] == pytest.approx(1)


def test_a_function_whose_data_changed_gives_its_new_vectors():
    vectors = {"north": [0, 1], "east": [1, 0]}

    def embedder(notes):
        return [vectors[note] for note in notes]

    assert distances_of(list(vectors), embedder=embedder)[0, 1] == pytest.approx(1)
    vectors["east"] = [0, 1]
    assert distances_of(list(vectors), embedder=embedder)[0, 1] == 0


def test_a_changed_embedder_is_not_served_from_the_cache():
    model = CountVectorizer().fit(["cut"])

    def through_closure(notes):
        return model.transform(notes)

    before = distances_of(NOTES, embedder=model), distances_of(NOTES, embedder=through_closure)
    refitted = distances_of(NOTES, embedder=model.fit(["turned"]))
    model = CountVectorizer().fit(["half"])
    rebound = distances_of(NOTES, embedder=through_closure)
    assert_allclose(before[0][0], [0, 0, 1, 1])
    assert_allclose(before[1][0], [0, 0, 1, 1])
    assert_allclose(refitted[0], [0, 1, 0, 0])
    assert_allclose(rebound[0], [0, 0, 1, 0])


def test_an_embedder_that_cannot_be_pickled_works():
    embedder = SimpleNamespace(encode=look_up, lock=threading.Lock())
    assert distances_of(["north", "east"], embedder=embedder)[0, 1] == pytest.approx(1)


def test_the_cache_forgets_the_least_recent_table_when_full():
    cache, computed = EmbeddingCache(max_bytes=2000), []
    for key in "abacab":

        def compute(strings, key=key):
            computed.append(key)
            return np.ones((1, 100))

        cache.rows(key, ["note"], compute)
    assert computed == list("abcb")
