"""The web page. Its verdicts and words are worked out in Python, and its scripts look them up."""
