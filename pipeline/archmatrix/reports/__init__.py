"""Writes the files of reports/, and reads them back."""
