"""Gaps between groups in what a model predicts or decides, and the one layout that shows them."""
