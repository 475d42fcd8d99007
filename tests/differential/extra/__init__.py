"""Samples for the ops, and the call forms, that torch's OpInfo database lacks."""
