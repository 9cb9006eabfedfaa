"""Lists what is wrong and what has no truth, in the places that match a regular expression."""

import os
import re
import sys
from collections import Counter
from pathlib import Path

from tests.support import truth
from tests.support.truth.studies import pooled

name, pattern = (*sys.argv[1:], "")[:2]
study = pooled(name, Path(os.environ.get("HEPAFED_DATA", "")))
tally = truth.compare(study, study.completed.results, study.findings)
for title, lines in (("Wrong", tally.wrong), ("Unchecked", tally.unchecked)):
    chosen, seen = [line for line in lines if re.search(pattern, line)], Counter()
    print(f"{title}: {len(chosen)} of {len(tally.items)}")
    for line in chosen:
        seen[place := re.match(r"results\.\w+|[^,:]*", line)[0]] += 1
        if seen[place] <= (8 if pattern else 1):
            print(" ", line)
    print(" ", dict(seen))
