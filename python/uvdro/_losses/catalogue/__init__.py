"""One module a loss. The module's name is the loss's, and its `LOSS` is the definition."""
