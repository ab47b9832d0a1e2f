"""Noise, moments and gaps, as estimated from rows of data."""
