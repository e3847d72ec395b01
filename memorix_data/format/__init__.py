"""The record envelope, its profiles, and the JSON that can be stored."""
