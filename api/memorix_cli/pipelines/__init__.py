"""Running the packs' pipelines, now or on their schedules. Only `fetching` and its parts need the extra."""

import os

# dlt reads these when it is first used. Its log would quote whole URLs.
os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", RUNTIME__LOG_LEVEL="CRITICAL")
