"""Mail in and out, each behind a small Protocol in `ports`."""
