"""The fault harness: it kills, pauses and cuts off parts of a loaded service, then checks every answer."""
