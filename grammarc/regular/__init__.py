"""Regular languages: DFAs, the machine that turns a regex into one, and guards."""
