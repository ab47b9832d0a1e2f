import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_val_score

from uvdro import EncodedAnnotations, RowDistances, UVDROClassifier, UVDRORegressor
from uvdro.datasets import make_confounded_digits, make_medical, simulate_notes

X, y, c = make_medical(150, q=0.15, random_state=0)
NOTES = simulate_notes(c, phrases={1: ["honest", "accurate"], -1: ["denial"]}, random_state=0)


def test_a_search_embeds_each_note_once(named_model):
    search = GridSearchCV(UVDRORegressor(embedder=named_model.name), {"lipschitz": [1, 3]}, cv=2)
    search.fit(X, y, annotations=NOTES)
    assert sorted(named_model.seen) == sorted({note.strip() for row in NOTES for note in row})


def test_encoded_annotations_fit_like_raw_ones_and_pickle_without_their_embedder():
    def embedder(notes):
        return [[note.count(letter) for letter in "acdehilnost"] for note in notes]

    ragged = [row[: i % 3] for i, row in enumerate(NOTES)]
    encoded = pickle.loads(pickle.dumps(EncodedAnnotations(ragged, embedder=embedder)))
    assert_allclose(
        cross_val_score(UVDRORegressor(), X, y, cv=2, params={"annotations": encoded}),
        cross_val_score(
            UVDRORegressor(embedder=embedder), X, y, cv=2, params={"annotations": ragged}
        ),
    )
    assert encoded.n_unannotated == 50
    assert encoded.distances().mean() == pytest.approx(1)
    with pytest.raises(ValueError, match="encoded already"):
        UVDRORegressor(embedder=embedder).fit(X, y, annotations=encoded)


def test_precomputed_distances_survive_cross_validation_only_in_the_wrapper():
    def scores(annotations, metric):
        model, params = UVDRORegressor(annotation_metric=metric), {"annotations": annotations}
        return cross_val_score(model, X, y, cv=2, params=params, error_score="raise")

    matrix = np.abs(c[:, None] - c)
    wrapped = scores(RowDistances(matrix, metric="precomputed"), "auto")
    assert_allclose(wrapped, scores(c, "auto"), atol=1e-3)
    with pytest.raises(ValueError, match=r"uvdro\.RowDistances"):
        scores(matrix, "precomputed")


@pytest.mark.download
def test_minilm_knows_synonyms_and_makes_digits_robust(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    notes = ["flipped", "upside down", "missing its lower part", None]
    by_name = EncodedAnnotations(notes, embedder=name).distances(normalize=False).toarray()
    assert by_name[0, 1] < by_name[0, 2] - 0.2
    assert_allclose(by_name[3], [1, 1, 1, 0])

    instance = library.SentenceTransformer(name)
    instance.save(str(tmp_path))
    for embedder in (tmp_path, instance):
        encoded = EncodedAnnotations(notes, embedder=embedder)
        assert_allclose(encoded.distances(normalize=False).toarray(), by_name, atol=1e-5)

    pixels, labels, _ = make_confounded_digits(rotated=0, random_state=0)
    rotated = pixels[500:, ::-1], labels[500:]
    images, digits, change = make_confounded_digits(
        pixels[:500], labels[:500], erased=0.1, random_state=0
    )
    erm = UVDROClassifier(lipschitz=0).fit(images, digits)
    robust = UVDROClassifier(embedder=name)
    robust.fit(images, digits, annotations=simulate_notes(change, random_state=0))
    assert robust.score(*rotated) > erm.score(*rotated) + 0.05
    assert_array_equal(robust.annotation_variables_[0].missing, False)


@pytest.mark.download
def test_under_e5_a_missing_note_is_typical_and_a_long_one_is_read_whole():
    pytest.importorskip("sentence_transformers")
    notes = ["flipped", "upside down", "missing its lower part", "an ordinary digit", None]
    encoded = EncodedAnnotations(notes, embedder="intfloat/e5-small-v2")
    distances = encoded.distances(normalize=False).toarray()
    between_notes = distances[:4, :4][np.triu_indices(4, 1)]
    assert between_notes.max() < 0.35
    assert distances[4, :4].mean() == pytest.approx(between_notes.mean())
    notes = ["word " * 600 + end for end in ("flipped", "missing")]
    encoded = EncodedAnnotations(notes, embedder="intfloat/e5-small-v2")
    assert encoded.distances(normalize=False).toarray()[0, 1] > 1e-5
