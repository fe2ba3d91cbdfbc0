"""One node's share in a test of the network. Each member is an ordinary job, and they meet by themselves."""
