"""From the user's tables to units, doses and times to solve at."""
