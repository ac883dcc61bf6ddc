"""Training tasks: the network, batch sampler and loss of each learned method."""
