"""Each patient's place in the split, which no other patient can change."""

import numpy as np
import pandas as pd
from pandas.util import hash_array

from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.patients import Patients


def draws(patients: Patients, seed: int) -> Floats:
    """A number from 0 to 1 for each patient, from a hash of the seed and the id, else the row.

    Rows that are equal in every value are numbered, or a study of a few categories would put
    all patients of one kind into one cohort. Such rows are interchangeable, so adding or
    removing a patient still adds or removes exactly one row of one cohort.
    """
    ids = patients.id_hashes()
    keys = patients.row_hashes() if ids is None else ids
    repeat = pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64)
    salt = hash_array(repeat + np.uint64((seed + 1) << 31))
    return np.asarray(hash_array(keys ^ salt) >> np.uint64(11)) / 2.0**53
