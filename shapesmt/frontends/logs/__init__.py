"""Export logs: finding the errors in them, and turning their guards into Constraints."""
