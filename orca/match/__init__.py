"""Which recorded exchange answers this request, and what differs. No I/O."""
