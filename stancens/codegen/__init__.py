"""Stan programs from fragments of plain text."""
