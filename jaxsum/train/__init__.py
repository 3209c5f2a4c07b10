"""Training many folds at once, scoring them, and keeping the results."""
