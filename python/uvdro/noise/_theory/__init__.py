"""Exact values for least squares on infinite data."""
