"""The rules, a file for each family. The first line of a file's docstring heads its ops in the docs."""
