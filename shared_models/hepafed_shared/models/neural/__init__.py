"""The networks, and their gradients."""

import os

# Otherwise MKL rounds a row of a matrix product by where it lies in memory. A patient's last bits
# would then depend on the others in the batch, and crafted weights can magnify them past the
# sensitivity. MKL reads this at its first call.
os.environ["MKL_CBWR"] = "AUTO,STRICT"
