"""Whether a new version of a spec has lost sizes that worked in the old one."""
