"""What a node must be: the site's spec, and the figures that are published for its model."""
