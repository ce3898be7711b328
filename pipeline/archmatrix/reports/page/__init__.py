"""The web page. Its scripts look up the rows of the support table, and judge nothing."""
