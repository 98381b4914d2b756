"""The default method: fitted Q-iteration on real and imagined transitions, guided by NPS."""
