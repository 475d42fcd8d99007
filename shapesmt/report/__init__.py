"""The one Report, and its renderings."""
