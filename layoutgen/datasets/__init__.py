"""Read the public data sets, as published or gzipped."""
