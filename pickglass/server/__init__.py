"""What `pickglass review` serves: one run's page, its scans, and its decisions."""
