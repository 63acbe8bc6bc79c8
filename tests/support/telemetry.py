"""Reads what a server shows of itself on its HTTP port."""

import httpx
from prometheus_client.parser import text_string_to_metric_families


def url_of(process):
    """From the line that follows `listening on`."""
    line = process.stdout.readline()
    assert line.startswith("health and metrics on "), line
    return line.split()[-1]


_TLS = httpx.create_ssl_context()  # which takes longer to make than a request takes


def get(url, verify=_TLS, **options):
    return httpx.get(url, verify=verify, trust_env=False, timeout=60, **options)


class Scrape:
    def __init__(self, url, **options):
        self.text = get(f"{url}/metrics", **options).raise_for_status().text
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series that have those labels, or None if there are none."""
        wanted = labels.items()
        values = [s.value for s in self.samples if s.name == name and wanted <= s.labels.items()]
        return sum(values) if values else None
