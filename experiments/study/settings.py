"""Configs copied from the first release import these names from here."""

from configs.facet_settings import LINEAR_METHODS, METHODS, config_for, study_config

__all__ = ["LINEAR_METHODS", "METHODS", "config_for", "study_config"]
