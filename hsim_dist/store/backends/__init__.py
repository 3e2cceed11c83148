"""The places where a store can be. Keys in, bytes out, from any process."""
