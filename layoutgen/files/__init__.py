"""Read users' input files: text, caption tables, class lists and images."""
