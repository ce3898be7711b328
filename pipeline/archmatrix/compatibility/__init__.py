"""Which code runs on which GPU and driver. Pure functions over the files in facts/."""
