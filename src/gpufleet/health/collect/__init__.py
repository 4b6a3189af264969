"""Look at the machine that this runs on, and hand what is seen to the parsers and the checks."""
