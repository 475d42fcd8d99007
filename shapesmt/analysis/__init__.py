"""The answers: verdict, conflict, counterexamples, valid sizes and tightened ranges."""
