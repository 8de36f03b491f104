"""Model servers: which one gets a call, with which credentials, and what the call costs."""
