"""The `jaxsum` command: parse options, call one function, print."""
