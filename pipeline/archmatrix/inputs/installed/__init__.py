"""The packages of a Python or conda environment. `environment.py` tells the whole way."""
