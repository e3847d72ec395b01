"""The rules of a pack that its shape cannot state."""
