"""Where each vendor is, how it knows its customers, and which wire format it speaks."""
