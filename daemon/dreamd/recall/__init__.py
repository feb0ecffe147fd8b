"""Searches memories and evidence."""

# It stands here because the command line needs it before it imports anything heavy.
MOST_RESULTS = 1000
