"""`neuroslot doctor`: finds what would keep a track from running, and says how to mend it."""
