"""From long tables of dated diagnoses and prescriptions to one row a patient."""
