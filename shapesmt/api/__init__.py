"""What users call from Python.

What a plain check of a spec does not need is imported where it is used, to keep start-up short.
"""
