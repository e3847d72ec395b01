"""`python -m memorix_api` serves, with its settings from the MEMORIX_* variables."""

from memorix_api.server import main

if __name__ == "__main__":
    raise SystemExit(main())
