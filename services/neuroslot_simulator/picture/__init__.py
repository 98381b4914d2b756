"""What the overhead camera sees."""
