"""A small neural network, for what features and levels do only together."""
