"""What lives under data/: the selection, records, failures and the summary."""
