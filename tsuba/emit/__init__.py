"""IR and launch plans to text."""
