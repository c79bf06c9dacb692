"""Measures Headwater beside other gateways. See docs/performance.md."""
