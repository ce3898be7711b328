"""Lock files, requirements files and specs, as the pins that they would install."""
