"""A site's own repository: its first files, its entry playbooks, and a draft of its hardware profiles."""
