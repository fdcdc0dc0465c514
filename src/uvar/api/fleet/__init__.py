"""Track many logs on many workers. Only the workers import anything heavy, so they start at once."""
