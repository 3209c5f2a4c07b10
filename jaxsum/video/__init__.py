"""From video files to features and summaries. Needs the `video` extra."""
