"""The servers that calls go to: which one, at which address and with which headers, and the HTTP client."""
