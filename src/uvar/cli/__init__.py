"""Arguments in, a library call, text out."""
