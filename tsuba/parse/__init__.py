"""Text to Tsuba's own syntax tree: `parser.parse_module` makes the nodes of `tree`."""
