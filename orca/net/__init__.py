"""Network transport: addresses, HTTP/1.1, TLS, outgoing connections and the rules for them."""
