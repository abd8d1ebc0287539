"""Model checks and scores: numbers only."""
