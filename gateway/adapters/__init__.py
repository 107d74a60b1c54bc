"""One line for an agent framework. Each module needs its framework, which the gateway does not install."""
