import string
import sys
from types import SimpleNamespace

import pytest


class LetterCounter:
    """Stands in for a sentence-transformers model, and notes what it is asked to embed."""

    max_seq_length = 12

    def __init__(self, name):
        self.name, self.seen = name, []

    def tokenizer(self, notes, **options):
        return {"input_ids": [note.split() for note in notes]}

    def encode(self, notes, **options):
        self.seen.extend(notes)
        return [[note.count(letter) for letter in string.ascii_lowercase] for note in notes]


@pytest.fixture
def named_model(request, monkeypatch):
    model = LetterCounter(f"models/{request.node.name}")
    library = SimpleNamespace(SentenceTransformer={model.name: model}.get)
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    return model
