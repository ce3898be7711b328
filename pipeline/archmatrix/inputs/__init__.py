"""Files, installed packages and projects, each as environments, and the table to answer from."""
