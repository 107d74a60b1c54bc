"""Reading the evidence: listing runs, telling one run's story, and verifying it."""
