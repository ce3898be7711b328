"""Lock files, requirements files and specs. `environments.py` tells the whole way."""
