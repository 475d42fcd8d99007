"""Running the real thing at chosen sizes, and holding each run against what was predicted."""
