"""Each front end only builds Constraints."""
