"""One file a suite. A file whose name starts with an underscore holds what suites share."""
