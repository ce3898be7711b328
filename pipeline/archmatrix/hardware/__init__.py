"""Facts about GPUs and drivers, their names, and the machines that have them."""
