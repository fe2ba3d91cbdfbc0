"""How many of the next day's faults fall on the nodes that are tested first, over a year of a real cluster.

python benchmarks/likeliest_first.py ../shared/data/infinitehbd/fault_trace.json
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))
from fault_trace import FLEET_SIZE, Campaign, first_tenth, share_caught


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="InfiniteHBD's fault_trace.json")
    trace = parser.parse_args().trace
    print(f"The first tenth of the ranking holds {share_caught(trace, first_tenth):.1%} of the faults (target: 30%).")
    print(f"\n{'most_per_night':>14}{'of the fleet':>14}{'of the faults':>15}{'longest wait':>14}")
    for places in (40, 80, 120):
        caught = share_caught(trace, campaign := Campaign(places))
        print(f"{places:14}{places / FLEET_SIZE:14.0%}{caught:15.1%}{campaign.longest.days:12} d")


if __name__ == "__main__":
    main()
