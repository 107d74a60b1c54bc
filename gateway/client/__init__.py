"""What the doors stand on: one small interface to the gateway, whether it is on this machine or another."""
