"""The code under the clock. A contender takes a problem and a thread count and gives a `Trial`.

Each module is imported only by the process that times it, so that libraries never share one.
"""
