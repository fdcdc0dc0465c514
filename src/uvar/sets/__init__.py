"""Sets, as users give them and get them back."""
