"""A fast copy of CarRacing-v3 for training: the same tracks for the same seeds, the same car and the same picture."""
