"""One module for each question that a person can ask."""
