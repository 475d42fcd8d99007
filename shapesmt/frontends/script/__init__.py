"""Running a user's export script up to its export call."""
