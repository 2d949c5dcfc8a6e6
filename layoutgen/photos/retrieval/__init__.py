"""Index photos and retrieve them by text."""
