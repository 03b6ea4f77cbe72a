"""What every analysis is built from, and what joins their results."""
