"""Checks a running stack as its users meet it: the pages, the services, and every Grafana panel.

Usage: smoke.py REGISTRY_URL GRAFANA_URL. `make smoke` runs it inside the Compose network. It only reads.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import httpx

PATIENCE_S = 60
DASHBOARDS = ("neuroslot-racing", "neuroslot-learning", "neuroslot-health")

http = httpx.Client(timeout=10, trust_env=False)


class Failure(Exception):
    pass


def check_pages(registry: str) -> str:
    for path in ("/", "/kiosk", "/docs"):
        http.get(registry + path).raise_for_status()
    return "the console, the kiosk and the API's page are served"


def check_services(registry: str) -> str:
    status = http.get(f"{registry}/api/v1/status").raise_for_status().json()
    if away := [health["waiting_for"] for health in status["services"].values() if not health["healthy"]]:
        raise Failure(f"waiting for {'; '.join(away)}")
    if not status["frames_per_s"]:
        raise Failure(f"no picture; vision is waiting for {status['services']['vision']['waiting_for']}")
    return f"every service answers, and the camera gives {status['frames_per_s']:.0f} frames a second"


def check_scraping(grafana: str) -> str:
    if not has_data(grafana, {"refId": "A", "expr": "min(up) == 1", "instant": True}):
        raise Failure("Prometheus does not reach every service; see the Health dashboard")
    return "Grafana reaches Prometheus, and Prometheus every service"


def check_panels(grafana: str) -> str:
    panels = [
        panel
        for uid in DASHBOARDS
        for panel in http.get(f"{grafana}/api/dashboards/uid/{uid}").raise_for_status().json()["dashboard"]["panels"]
        if panel["type"] != "row"
    ]
    empty = {panel["title"] for panel in panels for query in panel["targets"] if not has_data(grafana, query)}
    return f"all {len(panels)} panels' queries run" + (f"; no data yet in: {', '.join(sorted(empty))}" if empty else "")


def has_data(grafana: str, query: dict[str, Any]) -> bool:
    query = query | {"datasource": {"type": "prometheus", "uid": "prometheus"}, "intervalMs": 1000}
    query["expr"] = query["expr"].replace("$rig", ".+")  # the browser would fill this in
    answer = http.post(f"{grafana}/api/ds/query", json={"from": "now-5m", "to": "now", "queries": [query]})
    frames = answer.raise_for_status().json()["results"][query["refId"]].get("frames", [])
    return any(any(frame["data"]["values"]) for frame in frames)


def passes(check: Callable[[str], str], url: str, deadline: float) -> bool:
    """A stack that has only just started gets until the deadline."""
    while True:
        try:
            print(f"ok    {check(url)}")
        except (Failure, httpx.HTTPError) as error:
            if time.monotonic() > deadline:
                print(f"FAIL  {url}: {str(error).splitlines()[0]}; see `docker compose logs`")
                return False
            time.sleep(1)
        else:
            return True


def main(registry: str, grafana: str, patience_s: float = PATIENCE_S) -> int:
    deadline = time.monotonic() + patience_s
    checks = (check_pages, registry), (check_services, registry), (check_scraping, grafana), (check_panels, grafana)
    passed = [passes(check, url, deadline) for check, url in checks]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2]))
