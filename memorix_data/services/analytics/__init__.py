"""A pack's rollups, computed as queries that all read one snapshot."""

from memorix_data.services.analytics.service import Analytics, AnalyticsPage, AnalyticsRun, Computed

__all__ = ["Analytics", "AnalyticsPage", "AnalyticsRun", "Computed"]
