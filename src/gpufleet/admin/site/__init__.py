"""Create a site's own repository, and draft its hardware profiles."""
