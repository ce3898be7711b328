"""What is known about particular packages. No other folder names one to reach an answer."""
