"""Container images as environments. Nothing is extracted, and nothing is run."""
