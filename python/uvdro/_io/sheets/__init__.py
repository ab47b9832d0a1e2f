"""Sheets for annotators, and their answers. `uvdro.sheets` is the public face."""
