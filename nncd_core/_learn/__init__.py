"""Learning a kind of subject from many clips, and solving clips and live frames with the model."""
