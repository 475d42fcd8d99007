"""Each file here is a row of the benchmark, and runs in a process of its own.

Its docstring is the row's section in docs/benchmarks.md: a title, a blank line, and the method.
Its `run()` yields `benchmarks.measure.Figure`s, most easily from `speedup` and `cost`.
"""
