"""Paper and cloth: depth from the distances that a sheet keeps, seen in perspective."""
