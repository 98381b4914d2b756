"""The exhibition: visitors challenge the champion, and between them the machine races or learns from nothing."""
