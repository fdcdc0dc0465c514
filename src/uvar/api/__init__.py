"""The public verbs, which join files to engines."""
