"""Fitting a linear model against the robust risk."""
