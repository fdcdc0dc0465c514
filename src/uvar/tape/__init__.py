"""A function or formula as a flat list of operations: trace, parse, differentiate, evaluate."""
