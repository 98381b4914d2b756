"""Neural Fitted Q Iteration as in Kietzmann and Riedmiller, "The Neuro Slot Car Racer" (2009)."""
