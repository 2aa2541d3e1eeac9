"""The mathematics: functions of arrays, with no scikit-learn and no dask."""
