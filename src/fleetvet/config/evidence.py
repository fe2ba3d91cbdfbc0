"""The keys about which evidence is gathered and required."""

from fleetvet.config.types import Section


class SiteTools(Section):
    """Part of the `verify` section."""


class EvidenceRules(Section):
    """Top-level keys."""
