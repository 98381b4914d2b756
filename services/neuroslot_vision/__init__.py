"""Turns camera frames into car states."""

import os

# FFmpeg would print a camera's address, with its password, beside our own one-line errors. It reads this only once.
os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
