"""Read and write the formats of other tools, with one module for each.

A reader stores the fields that `Layout` does not model in `extras[FORMAT]`, for its writer.
"""
