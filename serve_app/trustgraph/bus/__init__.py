"""The Pulsar bridge: TrustGraph's request topics, answered by Headwater's services."""
