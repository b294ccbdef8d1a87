"""The language server. Only `server.py` and `protocol.py` need pygls."""
