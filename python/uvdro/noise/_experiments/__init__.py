"""The experiments of Khani and Liang (2020), on any data set."""

from uvdro.noise._experiments.run import GroupMoments

__all__ = ["GroupMoments"]  # released pickles look for it here
