"""The seven stages, one module each, and what runs them together."""
