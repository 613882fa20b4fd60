"""From a video file to tracks, through OpenCV."""
