"""Measurements that are too slow for the test suite. They run on the tests' mail bench, against real Dovecot."""
