"""The exhibition: visitors race the champion."""
