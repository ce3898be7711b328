"""One module for each command: it parses the options, calls the product and prints."""
