"""Will this project run on these machines? `checking.py` tells the whole way."""
