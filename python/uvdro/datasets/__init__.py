"""Simulations and public data sets used by the two papers.

The ``make_*`` samplers and `load_mnist` need no extra. The other loaders, and every download,
need the ``datasets`` extra.
"""

from uvdro.datasets._mnist import load_mnist
from uvdro.datasets._notes import simulate_notes
from uvdro.datasets._police import load_police_stops
from uvdro.datasets._regression import load_communities, load_law_school, load_students
from uvdro.datasets._samplers import make_confounded_digits, make_location_shift, make_medical

__all__ = [
    "load_communities",
    "load_law_school",
    "load_mnist",
    "load_police_stops",
    "load_students",
    "make_confounded_digits",
    "make_location_shift",
    "make_medical",
    "simulate_notes",
]
