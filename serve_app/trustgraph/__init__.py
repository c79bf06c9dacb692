"""TrustGraph's protocol, which is also Headwater's own, as a translation at the edge."""
