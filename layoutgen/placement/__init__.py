"""From a `Scene` to a `Layout`: regression, pair prediction and one constraint solver."""
