"""Grammars for other people's requests: the HTTP server, and the plug-ins for other engines."""
