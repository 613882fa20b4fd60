"""From the caller's arrays to a small scene, and from a fit of that scene back to a result."""
