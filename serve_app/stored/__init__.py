"""What users set while the server runs: templates, tools and flows, kept for each workspace."""
