"""The web page: its routes and static files."""
